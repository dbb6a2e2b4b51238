package volume

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"knarr/internal/base/atomicfile"
)

// Roots is a node's record of the root in which it has made each volume. It is a directory with
// a file for each. The node trusts it, and not a PersistentVolume, about where it may delete.
type Roots string

// RootsIn returns the record of the node with this agent directory.
func RootsIn(agentDir string) Roots { return Roots(filepath.Join(agentDir, "volume-roots")) }

func (r Roots) file(pv string) string { return filepath.Join(string(r), filepath.Base(pv)) }

// Note records the root of a volume.
func (r Roots) Note(pv, root string) error { return atomicfile.Write(r.file(pv), []byte(root), 0o600) }

// Of returns the root of a volume, or "" if it is not on record.
func (r Roots) Of(pv string) string {
	root, _ := os.ReadFile(r.file(pv))
	return string(root)
}

// Forget removes the record of a deleted volume.
func (r Roots) Forget(pv string) error { return atomicfile.Remove(r.file(pv)) }

// All lists each root once.
func (r Roots) All() (roots []string) {
	entries, _ := os.ReadDir(string(r))
	for _, entry := range entries {
		if root := r.Of(entry.Name()); strings.HasPrefix(entry.Name(), "pvc-") && filepath.IsAbs(root) {
			roots = append(roots, root)
		}
	}
	slices.Sort(roots)
	return slices.Compact(roots)
}
