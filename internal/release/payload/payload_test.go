package payload

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/klauspost/compress/zstd"

	"knarr/internal/release"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// payloadOf makes a payload of runc and these CNI plugins. Each program's content
// is its name and the version.
func payloadOf(t *testing.T, version string, plugins ...string) fstest.MapFS {
	t.Helper()
	encoder, err := zstd.NewWriter(nil)
	must(t, err)
	files := fstest.MapFS{"files/pause.tar": {Data: []byte("archive")}}
	content := release.Manifest{Images: []release.Image{{Name: "pause", SHA256: "abc"}}}
	for _, name := range append(plugins, "runc") {
		code := []byte(name + " " + version)
		program := release.Program{Name: name, SHA256: fmt.Sprintf("%x", sha256.Sum256(code)), CNI: name != "runc"}
		content.Programs = append(content.Programs, program)
		files["files/"+program.File()] = &fstest.MapFile{Data: encoder.EncodeAll(code, nil)}
	}
	encoded, err := json.Marshal(content)
	must(t, err)
	files["files/"+release.ManifestFile] = &fstest.MapFile{Data: encoded}
	return files
}

func unpack(t *testing.T, files fs.FS, dataDir string) {
	t.Helper()
	bin, err := bundle{files}.unpack(dataDir)
	must(t, err)
	if want := filepath.Join(dataDir, "data/current/bin"); bin != want {
		t.Fatalf("the programs are in %s, want %s", bin, want)
	}
}

func wantProgram(t *testing.T, path, want string) {
	t.Helper()
	content, err := os.ReadFile(path)
	must(t, err)
	info, err := os.Stat(path)
	must(t, err)
	if string(content) != want || info.Mode().Perm()&0o100 == 0 {
		t.Errorf("%s holds %q with mode %v, want an executable %q", path, content, info.Mode(), want)
	}
}

func wantEntries(t *testing.T, dir string, want ...string) {
	t.Helper()
	got, err := fs.Glob(os.DirFS(dir), "*")
	must(t, err)
	if slices.Sort(want); !slices.Equal(got, want) {
		t.Errorf("%s holds %q, want %q", dir, got, want)
	}
}

func TestUnpackRepairsDamage(t *testing.T) {
	const bridge = "data/current/bin/bridge"
	for name, damage := range map[string]func() error{
		"missing":        func() error { return os.Remove(bridge) },
		"truncated":      func() error { return os.Truncate(bridge, 0) },
		"same size":      func() error { return os.WriteFile(bridge, []byte("bridge 0"), 0o755) },
		"not executable": func() error { return os.Chmod(bridge, 0o644) },
		"a directory":    func() error { return errors.Join(os.Remove(bridge), os.MkdirAll(bridge+"/x", 0o755)) },
		"half written":   func() error { return os.Rename(bridge, "data/current/bin/.bridge.123.tmp") },
		"half linked":    func() error { return os.Rename("data/cni/bridge", "data/cni/.bridge.link") },
		"stale link":     func() error { return os.Symlink("old", "data/.current.link") },
		"no current":     func() error { return os.Remove("data/current") },
		"copied current": func() error { return errors.Join(os.Remove("data/current"), os.MkdirAll(bridge, 0o755)) },
		"dangling plugin": func() error {
			return errors.Join(os.Remove("data/cni/bridge"), os.Symlink("x", "data/cni/bridge"))
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Chdir(t.TempDir())
			files := payloadOf(t, "1", "bridge")
			unpack(t, files, ".")
			before, err := os.Stat("data/current/bin/runc")
			must(t, err)
			hash, err := os.Readlink("data/current")
			must(t, err)

			must(t, damage())
			unpack(t, files, ".")

			wantProgram(t, "data/cni/bridge", "bridge 1")
			wantEntries(t, "data", hash, "cni", "current")
			wantEntries(t, "data/current/bin", "bridge", "runc")
			wantEntries(t, "data/cni", "bridge")
			after, err := os.Stat("data/current/bin/runc")
			must(t, err)
			if !os.SameFile(before, after) {
				t.Error("an intact program was rewritten")
			}
		})
	}
}

func TestAProgramIsUnpackedWithItsRepairedBase(t *testing.T) {
	t.Chdir(t.TempDir())
	version := fmt.Sprintf("%x", sha256.Sum256(nil))
	files := payloadOf(t, version, "bridge", "macvlan")
	content, err := bundle{files}.manifest()
	must(t, err)
	content.Programs[1].Base = "bridge"
	files["files/"+release.ManifestFile].Data, err = json.Marshal(content)
	must(t, err)
	encoder, err := zstd.NewWriter(nil, zstd.WithEncoderDictRaw(0, []byte("bridge "+version)))
	must(t, err)
	files["files/macvlan.zst"].Data = encoder.EncodeAll([]byte("macvlan "+version), nil)
	if size := len(files["files/macvlan.zst"].Data); size > len(version)/2+8 {
		t.Fatalf("%d bytes are too many for a program that refers to its base", size)
	}
	unpack(t, files, ".")

	must(t, errors.Join(os.Truncate("data/cni/bridge", 3), os.Truncate("data/cni/macvlan", 3)))
	unpack(t, files, ".")

	wantProgram(t, "data/cni/macvlan", "macvlan "+version)
}

func TestUpgradeReplacesOnlyWhatIsOurs(t *testing.T) {
	usersBlob := strings.Repeat("0", 64)
	t.Chdir(t.TempDir())
	unpack(t, payloadOf(t, "1", "bridge", "portmap", "retired"), ".")
	must(t, os.Remove("data/cni/portmap"))
	for _, path := range []string{
		"data/cni/portmap", "data/cni/multus", "data/cafe", "data/.draft.1.tmp", "data/" + usersBlob,
	} {
		must(t, os.WriteFile(path, []byte("the user's"), 0o755))
	}

	unpack(t, payloadOf(t, "2", "bridge", "portmap"), ".")

	wantProgram(t, "data/current/bin/runc", "runc 2")
	wantProgram(t, "data/cni/bridge", "bridge 2")
	wantProgram(t, "data/cni/portmap", "the user's")
	wantEntries(t, "data/cni", "bridge", "multus", "portmap")
	hash, err := os.Readlink("data/current")
	must(t, err)
	wantEntries(t, "data", hash, usersBlob, ".draft.1.tmp", "cafe", "cni", "current")
}

func TestTheUsersDirectoryNamedCurrentStays(t *testing.T) {
	t.Chdir(t.TempDir())
	must(t, os.MkdirAll("data/current/reports", 0o755))
	if _, err := (bundle{payloadOf(t, "1", "bridge")}).unpack("."); err == nil {
		t.Error("it was not refused")
	}
	wantEntries(t, "data/current", "reports")
}

func TestFailedUpgradeKeepsTheOldPrograms(t *testing.T) {
	t.Chdir(t.TempDir())
	unpack(t, payloadOf(t, "1", "bridge"), ".")
	corrupt := payloadOf(t, "2", "bridge")
	runc := corrupt["files/runc.zst"].Data
	runc[len(runc)-5] ^= 1

	if _, err := (bundle{corrupt}).unpack("."); err == nil || !strings.Contains(err.Error(), "runc") {
		t.Errorf("got %v, want an error that names runc", err)
	}
	wantProgram(t, "data/current/bin/runc", "runc 1")
	wantProgram(t, "data/cni/bridge", "bridge 1")
}

func TestImages(t *testing.T) {
	archives, err := bundle{payloadOf(t, "1")}.images()
	must(t, err)
	if len(archives) != 1 || archives[0].Name != "pause" || archives[0].Digest != "abc" {
		t.Fatalf("got %+v", archives)
	}
	archive, err := archives[0].Open()
	must(t, err)
	defer archive.Close()
	if content, err := io.ReadAll(archive); err != nil || string(content) != "archive" {
		t.Errorf("read %q, %v", content, err)
	}
}

func TestMissingPayloadNamesTheCure(t *testing.T) {
	empty := bundle{fstest.MapFS{}}
	_, unpackErr := empty.unpack(t.TempDir())
	_, imagesErr := empty.images()
	_, crictlErr := empty.decompress(release.CrictlFile)
	for _, err := range []error{unpackErr, imagesErr, crictlErr} {
		if err == nil || !strings.Contains(err.Error(), "make build") {
			t.Errorf("got %v, want advice to run make build", err)
		}
	}
}
