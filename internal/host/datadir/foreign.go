package datadir

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
)

// CheckIsOurs refuses a part that knarr has never claimed and that holds more
// than users put there beforehand. Once claimed, an uninstall may delete it.
func CheckIsOurs(dataDir string, parts ...string) error {
	prepared := []string{
		"manifests", "static", "tls", "token", "agent-token", "images", "etc", "pod-manifests", "lost+found",
	}
	for _, part := range parts {
		dir := filepath.Join(dataDir, part)
		entries, _ := os.ReadDir(dir)
		if slices.ContainsFunc(entries, marksClaim) {
			continue
		}
		for _, entry := range entries {
			// An empty directory may be a disk that is mounted for knarr.
			inside, err := os.ReadDir(filepath.Join(dir, entry.Name()))
			empty := err == nil && (len(inside) == 0 || len(inside) == 1 && inside[0].Name() == "lost+found")
			if !empty && !slices.Contains(prepared, entry.Name()) && entry.Name()[0] != '.' {
				return fmt.Errorf("%s holds %s and has no file named format, so it is another program's, "+
					"such as k3s's: choose another --data-dir",
					dir, entry.Name())
			}
		}
	}
	return checkWorkingData(dataDir)
}

func marksClaim(entry os.DirEntry) bool {
	return entry.Name() == "format" || entry.Name() == "initialized"
}
