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
