package atomicfile

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// CheckPlain fails unless path is an ordinary file or absent. It is for paths that users choose.
func CheckPlain(path string) error {
	info, err := os.Lstat(path)
	if err != nil || info.Mode().IsRegular() {
		return nil //nolint:nilerr // writing reports what else is wrong
	}
	what := "a device, a pipe or a socket"
	switch {
	case info.IsDir():
		what = "a directory"
	case info.Mode()&fs.ModeSymlink != 0:
		target, _ := os.Readlink(path)
		what = "a link to " + target
	}
	return fmt.Errorf("%s is %s, and knarr does not replace that: name an ordinary file", path, what)
}

// SetAside renames something of the user's that is in the way, and returns its new path.
func SetAside(path string) (string, error) {
	aside := path + ".before-knarr"
	for n := 2; Exists(aside); n++ {
		aside = fmt.Sprintf("%s.before-knarr.%d", path, n)
	}
	return aside, Move(path, aside)
}

// PutBack undoes SetAside, unless something has taken the place again.
func PutBack(aside, path string) error {
	if !Exists(aside) || Exists(path) {
		return nil
	}
	return Move(aside, path)
}

// IsTemporary recognises what an interrupted write leaves.
func IsTemporary(path string) bool {
	name := filepath.Base(path)
	if !strings.HasPrefix(name, ".") {
		return false
	}
	if rest, found := strings.CutSuffix(name, ".tmp"); found {
		number := strings.TrimPrefix(filepath.Ext(rest), ".")
		return number != "" && strings.Trim(number, "0123456789") == ""
	}
	return IsLink(path) && strings.HasSuffix(name, ".link")
}
