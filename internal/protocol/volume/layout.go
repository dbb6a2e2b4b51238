package volume

import (
	"os"
	"path/filepath"
	"regexp"
)

// PrivateDir holds the volumes in a storage root that others use too. Each has a link in the root.
const PrivateDir = "knarr-volumes"

var directoryName = regexp.MustCompile(`^pvc-[[:xdigit:]]{8}(-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}_`)

// IsDirectoryName reports whether the provisioner could have chosen this name.
func IsDirectoryName(name string) bool { return directoryName.MatchString(name) }

// Directories lists the volumes in a storage root and their links, and nothing else that is there.
func Directories(root string) (paths []string) {
	parents := []string{root}
	if info, err := os.Lstat(filepath.Join(root, PrivateDir)); err == nil && info.IsDir() {
		parents = append(parents, filepath.Join(root, PrivateDir))
	}
	for _, parent := range parents {
		entries, _ := os.ReadDir(parent)
		for _, entry := range entries {
			path := filepath.Join(parent, entry.Name())
			target, _ := os.Readlink(path)
			if IsDirectoryName(entry.Name()) && (entry.IsDir() || target == filepath.Join(PrivateDir, entry.Name())) {
				paths = append(paths, path)
			}
		}
	}
	return paths
}
