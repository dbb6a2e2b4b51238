package installed

import (
	"bytes"
	"debug/buildinfo"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"knarr/internal/base/textfile"
	"knarr/internal/release"
)

// Made reports whether what is at path is the installer's work. Being in Files does not
// show that: the user or another installer may have put something else there since.
func (r Record) Made(path string) bool {
	if target, err := os.Readlink(path); err == nil {
		return target == r.Service.Binary
	}
	if info, err := os.Lstat(path); err != nil || !info.Mode().IsRegular() {
		return false
	}
	recorded := slices.Contains(r.Files, path)
	if recorded && (path == r.Service.Binary || filepath.Dir(path) == "/etc/logrotate.d") {
		// An upgrade may have placed any binary, and people tune the rotation.
		return true
	}
	return HasMark(path)
}

// HasMark recognises a unit, a script or a file of variables that the installer has written.
func HasMark(path string) bool {
	text, _ := textfile.Read(path, 1<<20)
	return bytes.Contains(text, []byte("# Written by knarr install")) ||
		regexp.MustCompile(`^#!/bin/sh\nexec .*/knarr'? (killall|uninstall) "\$@"\n$`).Match(text)
}

// IsKnarr recognises a binary of any version.
func IsKnarr(path string) bool {
	if info, err := os.Lstat(path); err != nil || !info.Mode().IsRegular() {
		return false
	}
	theirs, err := buildinfo.ReadFile(path)
	return err == nil && theirs.Path == "knarr" || release.Same(release.Self, path)
}
