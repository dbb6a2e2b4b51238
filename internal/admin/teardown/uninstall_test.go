package teardown

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"knarr/internal/admin/installed"
	"knarr/internal/base/atomicfile"
	"knarr/internal/options"
)

// hostWith has every path that the tests' steps remove below the working directory.
func hostWith(t *testing.T, files map[string]string) (*Teardown, string) {
	dir := t.TempDir()
	t.Chdir(dir)
	for path, text := range files {
		if err := atomicfile.Write(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	cfg := &options.Config{}
	cfg.Control.DataDir, cfg.Node.DataDir, cfg.Node.AgentConfig.NodeConfigPath = dir, dir, dir+"/node"
	cfg.Control.SetDefaults()
	cfg.Node.SetDefaults()
	return &Teardown{Host: installed.Host{Config: cfg}, Out: io.Discard}, dir
}

func wantLeft(t *testing.T, down *Teardown, want ...string) {
	t.Helper()
	var left []string
	err := filepath.WalkDir(".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			left = append(left, path)
		}
		return err
	})
	if err := errors.Join(append(down.errs, err)...); err != nil || !slices.Equal(left, want) {
		t.Errorf("left %v (%v), want %v", left, err, want)
	}
}

func TestPurgeRemovesOnlyWhatKnarrMade(t *testing.T) {
	const volume = "pvc-11111111-2222-3333-4444-555555555555_default_db/rows"
	down, dir := hostWith(t, map[string]string{
		"server/format": "1", "server/db/state.db": "", "agent/format": "1",
		"storage/" + volume: "", "storage/knarr-volumes/" + volume: "",
		"agent/volumes/" + volume: "", "home/precious": "", "server/.git/HEAD": "",
		"server/db/mine/snapshot": "", "storage/films/one": "",
	})
	control := &down.Config.Control
	control.KubeConfigOutput, control.Snapshots.Dir = dir+"/home", dir+"/server/db/mine"
	control.DefaultLocalStoragePath = dir + "/agent/volumes"
	down.spareUsersFiles(true)
	down.removeData()
	wantLeft(t, down, "agent/volumes/"+volume, "home/precious",
		"server/.git/HEAD", "server/db/mine/snapshot", "storage/films/one")
}

func TestPurgeLeavesAnotherProgramsDirectory(t *testing.T) {
	down, _ := hostWith(t, map[string]string{"server/format": "#!/bin/sh\n", "server/main.go": ""})
	down.removeData()
	wantLeft(t, down, "server/format", "server/main.go")
}

func TestUninstallSparesWhatHasReplacedItsFiles(t *testing.T) {
	down, dir := hostWith(t, map[string]string{
		"knarr": "binary", "unit": "# Written by knarr install.\n",
		"own.sh":           "#!/bin/sh\nexec '/my bin/knarr' killall \"$@\"\n",
		"k3s-uninstall.sh": "#!/bin/sh\n", "scripts/precious": "", "kubectl.before-knarr": "real",
		"log": "", "log.1": "", "log-20260101.gz": "", "log.mine": "",
	})
	down.Service.Binary, down.Displaced = dir+"/knarr", map[string]string{dir + "/kubectl": dir + "/kubectl.before-knarr"}
	if err := errors.Join(os.Symlink(dir+"/knarr", "kubectl"), os.Symlink("other", "ctr")); err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"knarr", "unit", "own.sh", "k3s-uninstall.sh", "scripts", "kubectl", "ctr"} {
		down.Files = append(down.Files, filepath.Join(dir, name))
	}
	down.removeRecordedFiles()
	down.removeLogs(dir + "/log")
	wantLeft(t, down, "ctr", "k3s-uninstall.sh", "kubectl", "log.mine", "scripts/precious")
}
