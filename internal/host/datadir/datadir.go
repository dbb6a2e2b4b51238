// Package datadir claims the data directory and guards its format version.
package datadir

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"knarr/internal/base/atomicfile"
	"knarr/internal/base/textfile"
)

// Format is the version of the layout that this build reads and writes.
const Format = 1

// RunDir holds sockets and other state that ends with the boot. Its short
// path keeps socket names within the kernel's limit wherever the data is.
const RunDir = "/run/knarr"

// Claim locks the data directory and this host against a second knarr, checks
// the format and creates the named parts, which only root may enter. The
// parent is shared with other products and keeps its mode.
func Claim(dataDir string, parts ...string) (Locks, error) {
	if err := CheckIsOurs(dataDir, parts...); err != nil {
		return nil, err
	}
	data, err := lock(filepath.Join(dataDir, "data", "lock"), "the data directory "+dataDir)
	if err != nil {
		return nil, err
	}
	host, err := lock(filepath.Join(RunDir, "lock"), "this host")
	if err != nil {
		data.Close()
		return nil, err
	}
	held := Locks{host, data}
	if err := prepare(dataDir, parts); err != nil {
		held.Release()
		return nil, err
	}
	return held, nil
}

func prepare(dataDir string, parts []string) error {
	for _, part := range parts {
		if err := checkFormat(filepath.Join(dataDir, part, "format")); err != nil {
			return err
		}
	}
	for _, part := range parts {
		dir := filepath.Join(dataDir, part)
		// Users create these to drop files in, with whatever umask they have.
		if err := errors.Join(os.MkdirAll(dir, 0o700), os.Chmod(dir, 0o700)); err != nil {
			return err
		}
		if err := SetFormat(dataDir, part, Format); err != nil {
			return err
		}
	}
	return nil
}

// SetFormat records the format of a part.
func SetFormat(dataDir, part string, format int) error {
	return atomicfile.Write(filepath.Join(dataDir, part, "format"), fmt.Appendln(nil, format), 0o600)
}

// Formats returns the format of each part that has a readable one.
func Formats(dataDir string) map[string]int {
	formats := map[string]int{}
	for _, part := range []string{"server", "agent"} {
		content, _ := textfile.Read(filepath.Join(dataDir, part, "format"), 1024)
		if format, err := strconv.Atoi(strings.TrimSpace(string(content))); err == nil {
			formats[part] = format
		}
	}
	return formats
}

func checkFormat(path string) error {
	content, err := textfile.Read(path, 1024)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	format, err := strconv.Atoi(strings.TrimSpace(string(content)))
	switch {
	case err != nil || format < 1:
		return fmt.Errorf("%s is damaged: restore it from a backup, or write %d in it if no newer knarr has run here",
			path, Format)
	case format > Format:
		return fmt.Errorf("%s: this data has format %d, written by a newer knarr, "+
			"and this one reads up to format %d: install the newer version again", path, format, Format)
	}
	return nil
}
