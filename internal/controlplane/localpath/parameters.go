package localpath

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	storagev1 "k8s.io/api/storage/v1"

	"knarr/internal/protocol/volume"
)

const rootParameter = "nodePath"

// rootOf returns the directory that a class has chosen for its volumes, or nothing for the node's default.
func rootOf(class *storagev1.StorageClass) (string, error) {
	others := slices.DeleteFunc(slices.Sorted(maps.Keys(class.Parameters)), func(key string) bool {
		return key == rootParameter
	})
	given := strings.TrimSpace(class.Parameters[rootParameter])
	root := filepath.Clean(given)
	switch {
	case len(others) > 0:
		return "", fmt.Errorf("the StorageClass %s has the parameters %s, "+
			"and this provisioner takes only %s: make it anew without them",
			class.Name, strings.Join(others, ", "), rootParameter)
	case given == "":
		return "", nil
	// A volume inside another volume would be open to that one's pods, and be deleted with it.
	case !filepath.IsAbs(root), root == "/", slices.ContainsFunc(strings.Split(root, "/"), volume.IsDirectoryName):
		return "", fmt.Errorf("the StorageClass %s has the %s %q: make it anew with the whole path of a directory, "+
			"such as /mnt/ssd, that is neither / nor in a volume", class.Name, rootParameter, given)
	}
	return root, nil
}
