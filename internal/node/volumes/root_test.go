package volumes

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"knarr/internal/protocol/volume"
)

const (
	oldVolume = "pvc-11111111-2222-3333-4444-555555555555"
	newVolume = "pvc-aaaaaaaa-2222-3333-4444-555555555555"
)

func must(t *testing.T, errs ...error) {
	t.Helper()
	for _, err := range errs {
		if err != nil {
			t.Fatal(err)
		}
	}
}

func modeOf(t *testing.T, path string) fs.FileMode {
	t.Helper()
	info, err := os.Stat(path)
	must(t, err)
	return info.Mode() &^ fs.ModeDir
}

// openRoot has a volume as the first release made it.
func openRoot(t *testing.T, mode fs.FileMode, others ...string) (root, old string) {
	root = filepath.Join(t.TempDir(), "disk")
	old = filepath.Join(root, oldVolume+"_default_db")
	must(t, os.MkdirAll(old, 0o777), os.Chmod(old, 0o777), os.Chmod(root, mode),
		os.WriteFile(old+"/rows", []byte("precious"), 0o666))
	for _, name := range others {
		must(t, os.Mkdir(filepath.Join(root, name), 0o755))
	}
	return root, old
}

func assertPrivate(t *testing.T, path string) {
	t.Helper()
	resolved, err := filepath.EvalSymlinks(path)
	must(t, err)
	if own, parent := modeOf(t, resolved), modeOf(t, filepath.Dir(resolved)); own != 0o777 || parent&0o077 != 0 {
		t.Errorf("%s has the mode %v, in a directory with %v", resolved, own, parent)
	}
}

func TestVolumesInAnExistingRootArePrivate(t *testing.T) {
	for name, c := range map[string]struct {
		mode, wantMode fs.FileMode
		others         []string
		wantParent     string
	}{
		"a disk for volumes":      {0o755, 0o700, []string{"lost+found"}, ""},
		"open to a group":         {0o770, 0o700, nil, ""},
		"closed, with more in it": {0o700, 0o700, []string{"films"}, ""},
		"shared":                  {0o755, 0o755, []string{"films", "pvc-notes"}, volume.PrivateDir},
		"for everyone":            {0o777 | fs.ModeSticky, 0o777 | fs.ModeSticky, nil, volume.PrivateDir},
	} {
		t.Run(name, func(t *testing.T) {
			root, old := openRoot(t, c.mode, c.others...)
			must(t, protect(root), protect(root))
			assertPrivate(t, old)
			if rows, _ := os.ReadFile(old + "/rows"); string(rows) != "precious" {
				t.Errorf("the old path leads to %q", rows)
			}
			fresh, err := create(root, newVolume, newVolume+"_default_web")
			must(t, err)
			assertPrivate(t, fresh)
			if mode := modeOf(t, root); mode != c.wantMode || filepath.Dir(fresh) != filepath.Join(root, c.wantParent) {
				t.Errorf("the root has the mode %v, and the new volume is %s", mode, fresh)
			}
			must(t, remove(root, oldVolume, old), remove(root, newVolume, fresh))
			if left := volume.Directories(root); len(left) > 0 {
				t.Errorf("left: %v", left)
			}
			for _, other := range c.others {
				modeOf(t, filepath.Join(root, other))
			}
		})
	}
}

func TestTheFirstVolumeClosesAnEmptyRoot(t *testing.T) {
	root := t.TempDir()
	must(t, os.Chmod(root, 0o755), protect(root))
	if mode := modeOf(t, root); mode != 0o755 {
		t.Errorf("with no volume, the mode became %v", mode)
	}
	path, err := create(root, newVolume, newVolume+"_a_b")
	must(t, err)
	assertPrivate(t, path)
}

func TestAnInterruptedMoveIsFinished(t *testing.T) {
	root, old := openRoot(t, 0o755, "films", volume.PrivateDir)
	must(t, os.Rename(old, filepath.Join(root, volume.PrivateDir, filepath.Base(old))), protect(root))
	assertPrivate(t, old)
}

func TestWhatCannotKeepVolumesPrivateIsRefused(t *testing.T) {
	root, _ := openRoot(t, 0o755, "films")
	file := filepath.Join(root, "file")
	must(t, os.Symlink("films", filepath.Join(root, volume.PrivateDir)),
		os.WriteFile(file, nil, 0o644), os.Chmod(file, 0o644))
	before := modeOf(t, root+"/films")
	for _, root := range []string{root, file} {
		if _, err := create(root, newVolume, newVolume+"_a_b"); err == nil ||
			!strings.Contains(err.Error(), "is not a directory") {
			t.Errorf("in %s: %v", root, err)
		}
	}
	if modeOf(t, file) != 0o644 || modeOf(t, root+"/films") != before {
		t.Error("a mode has changed")
	}
}
