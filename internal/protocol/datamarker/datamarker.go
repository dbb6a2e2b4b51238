// Package datamarker is the file that names the parts of a Compose project's folder that containers write to.
// The deployer reads no manifests from a folder that has it, and a snapshot leaves those directories out.
package datamarker

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"knarr/internal/base/atomicfile"
	"knarr/internal/base/textfile"
)

// Name is the marker's name. It is a directory where the container runtime has made it for a mount.
const Name = "not-manifests.txt"

const (
	header = "A container of this Compose project can write below this folder. knarr therefore reads no\n" +
		"manifests here, even without the Compose file, and snapshots leave out the directories in this list.\n"
	maxBytes = 1 << 20
)

// Add lists more paths, which are relative to folder. The earlier ones stay, as their data does.
func Add(folder string, paths []string) error {
	marker := filepath.Join(folder, Name)
	// This fails unless the marker is a directory.
	_ = syscall.Rmdir(marker)
	text := header
	for _, path := range slices.Compact(slices.Sorted(slices.Values(append(Read(folder), paths...)))) {
		text += strconv.Quote(path) + "\n"
	}
	return atomicfile.Write(marker, []byte(text), 0o644)
}

// Read returns the paths, relative to folder, that containers may have written to.
// Beside a marker that cannot be read, that is all of them.
func Read(folder string) (paths []string) {
	marker := filepath.Join(folder, Name)
	text, err := textfile.Read(marker, maxBytes)
	if err != nil && atomicfile.Exists(marker) {
		entries, _ := os.ReadDir(folder)
		for _, entry := range entries {
			paths = append(paths, entry.Name())
		}
	}
	for line := range strings.Lines(string(text)) {
		if path, err := strconv.Unquote(strings.TrimSpace(line)); err == nil {
			paths = append(paths, path)
		}
	}
	return paths
}
