package installed

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"knarr/internal/base/atomicfile"
	"knarr/internal/options"
	"knarr/internal/protocol/volume"
)

// UserPaths lists what the user has chosen a place for, or has put among knarr's
// files. No uninstall removes it, even from inside a directory of knarr's.
func UserPaths(cfg *options.Config) (paths []string) {
	control := &cfg.Control
	for _, root := range append(volume.RootsIn(cfg.Node.AgentDir()).All(), control.DefaultLocalStoragePath) {
		if root != "" && root != StorageDir(&cfg.Node) && !slices.Contains(paths, root) {
			paths = append(paths, root)
		}
	}
	if dir := control.Snapshots.Dir; dir != filepath.Join(control.Datastore.Dir, "snapshots") {
		paths = append(paths, dir)
	}
	for _, part := range []string{control.ServerDir(), cfg.Node.AgentDir()} {
		entries, _ := os.ReadDir(part)
		for _, entry := range entries {
			// knarr accepts a directory that already holds hidden files, such as .git.
			path := filepath.Join(part, entry.Name())
			if strings.HasPrefix(entry.Name(), ".") && entry.Name() != ".staged" && !atomicfile.IsTemporary(path) {
				paths = append(paths, path)
			}
		}
	}
	return slices.DeleteFunc(paths, func(path string) bool { return !atomicfile.Exists(path) })
}

// Volumes lists those in the default root, which a purge deletes, and then the directories that this may empty.
func Volumes(cfg *options.Config) (volumes, parents []string) {
	root := StorageDir(&cfg.Node)
	return volume.Directories(root), []string{filepath.Join(root, volume.PrivateDir), root}
}

// Links picks the paths that are links. Where knarr makes a directory, a link is the user's.
func Links(paths ...string) []string {
	return slices.DeleteFunc(paths, func(path string) bool { return !atomicfile.IsLink(path) })
}
