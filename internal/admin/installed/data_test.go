package installed

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"knarr/internal/options"
	"knarr/internal/protocol/volume"
)

func TestANodePathAmongKnarrsFilesIsKept(t *testing.T) {
	var cfg options.Config
	cfg.Node.DataDir = t.TempDir()
	cfg.Control.DataDir = cfg.Node.DataDir
	chosen, roots := filepath.Join(cfg.Node.AgentDir(), "ssd"), volume.RootsIn(cfg.Node.AgentDir())
	err := errors.Join(os.MkdirAll(chosen, 0o700), os.MkdirAll(StorageDir(&cfg.Node), 0o700),
		roots.Note("pvc-1", chosen), roots.Note("pvc-2", StorageDir(&cfg.Node)))
	if got := UserPaths(&cfg); err != nil || !slices.Equal(got, []string{chosen}) {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestUserPaths(t *testing.T) {
	const usualSnapshots = "server/db/snapshots"
	for _, c := range []struct {
		name, file, storage, snapshots string
		want                           []string
	}{
		{"the usual storage", "storage/a", "storage", usualSnapshots, nil},
		{"the usual snapshots", usualSnapshots + "/a", "storage", usualSnapshots, nil},
		{"chosen storage", "server/disk/a", "server/disk", usualSnapshots, []string{"server/disk"}},
		{"chosen snapshots", "server/backups/a", "storage", "server/backups", []string{"server/backups"}},
		{"chosen but never made", "server/token", "server/disk", "server/backups", nil},
		{"a hidden directory", "agent/.git/HEAD", "storage", usualSnapshots, []string{"agent/.git"}},
		{"knarr's hidden directory", "server/.staged/a", "storage", usualSnapshots, nil},
	} {
		writeFiles(t, map[string]string{c.file: ""})
		var cfg options.Config
		cfg.Node.DataDir, cfg.Control.DataDir, cfg.Control.Datastore.Dir = ".", ".", "server/db"
		cfg.Control.DefaultLocalStoragePath, cfg.Control.Snapshots.Dir = c.storage, c.snapshots
		if got := UserPaths(&cfg); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v", c.name, got)
		}
	}
}
