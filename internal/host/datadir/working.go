package datadir

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"knarr/internal/base/atomicfile"
)

// data/ is a common name, so the user may keep files of their own in it. knarr therefore
// recognises its entries by their content as well as by their names.

// upgradeDirs each hold a binary and perhaps its record.
func upgradeDirs() []string { return []string{"previous", "earlier", "next"} }

// WorkingData lists knarr's entries in data/, which it can make again.
func WorkingData(dataDir string) (paths []string) {
	dir := filepath.Join(dataDir, "data")
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if path := filepath.Join(dir, entry.Name()); IsWorkingData(path) {
			paths = append(paths, path)
		}
	}
	// The user's own plugins are beside knarr's links.
	plugins, _ := os.ReadDir(filepath.Join(dir, "cni"))
	for _, plugin := range plugins {
		path := filepath.Join(dir, "cni", plugin.Name())
		if target, _ := os.Readlink(path); strings.HasPrefix(target, "../current/bin/") {
			paths = append(paths, path)
		}
	}
	return paths
}

// IsWorkingData reports whether an entry of data/ is as knarr makes it.
func IsWorkingData(path string) bool {
	info, err := os.Lstat(path)
	switch name := filepath.Base(path); {
	case err != nil:
		return false
	case name == "lock":
		return info.Mode().IsRegular() && info.Size() == 0
	case name == "supervisor":
		return info.Mode().IsRegular()
	case name == "rootless":
		return holdsOnly(path, "node", "kubelet", "log")
	case name == "current":
		// A backup that followed links restores it as a directory.
		target, _ := os.Readlink(path)
		return IsHash(target) || holdsOnly(path, "bin")
	case slices.Contains(upgradeDirs(), name):
		return holdsOnly(path, "knarr", "previous.json")
	default:
		return IsHash(name) && holdsOnly(path, "bin")
	}
}

// IsHash recognises the name of a directory of unpacked programs.
func IsHash(name string) bool { return len(name) == 64 && strings.Trim(name, "0123456789abcdef") == "" }

func holdsOnly(dir string, names ...string) bool {
	info, statErr := os.Lstat(dir)
	entries, err := os.ReadDir(dir)
	return statErr == nil && info.IsDir() && err == nil && !slices.ContainsFunc(entries, func(entry os.DirEntry) bool {
		return !slices.Contains(names, entry.Name()) && !atomicfile.IsTemporary(filepath.Join(dir, entry.Name()))
	})
}

// CheckUpgradeDirs fails if an upgrade would replace files of the user's.
func CheckUpgradeDirs(dataDir string) error { return checkFree(dataDir, upgradeDirs()...) }

// checkWorkingData refuses a data/ that knarr has never used, and in which it needs a name that is taken.
func checkWorkingData(dataDir string) error {
	dir := filepath.Join(dataDir, "data")
	if IsWorkingData(filepath.Join(dir, "lock")) {
		return nil
	}
	if supervisor := filepath.Join(dir, "supervisor"); atomicfile.Exists(supervisor) && len(Formats(dataDir)) == 0 {
		return inTheWay(supervisor)
	}
	return checkFree(dataDir, "lock", "current", "rootless")
}

func checkFree(dataDir string, names ...string) error {
	for _, name := range names {
		path := filepath.Join(dataDir, "data", name)
		if _, err := os.Lstat(path); err == nil && !IsWorkingData(path) {
			return inTheWay(path)
		}
	}
	return nil
}

func inTheWay(path string) error {
	return fmt.Errorf("%s holds what knarr has not made, and knarr needs that name: "+
		"move it away, or choose another --data-dir", path)
}
