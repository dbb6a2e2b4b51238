package addon

import (
	"fmt"
	"maps"
	"slices"

	"knarr/internal/addon/source"
)

// filesAt reads a manifest, a kustomization, a Compose project, or a directory as a server would.
// What cannot be read is a file with an error.
func filesAt(path string) []*source.File {
	if !source.IsPlainDirectory(path) {
		return []*source.File{source.Load(path)}
	}
	listing := source.Scan(path, nil)
	var files []*source.File
	for _, name := range slices.Sorted(maps.Keys(listing.Files)) {
		if !listing.Files[name].Skipped {
			files = append(files, listing.Files[name])
		}
	}
	for _, below := range slices.Sorted(maps.Keys(listing.Unreadable)) {
		files = append(files, &source.File{Name: below, Path: below, Err: listing.Unreadable[below]})
	}
	if len(listing.Files)+len(listing.Unreadable) == 0 {
		err := fmt.Errorf("%s: this directory has no .yaml, .yml or .json files", path)
		files = append(files, &source.File{Name: path, Path: path, Err: err})
	}
	return files
}
