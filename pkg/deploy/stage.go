package deploy

import (
	"bytes"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"

	"knarr/internal/addon/source"
	"knarr/internal/base/atomicfile"
	"knarr/internal/base/textfile"
	"knarr/manifests"
	"knarr/pkg/daemons/config"
)

const (
	// packagedMark starts each file that knarr may rewrite or remove.
	packagedMark     = "# Packaged with knarr"
	maxPackagedBytes = 1 << 20
)

// stage writes the chosen packaged manifests and removes the disabled ones. A user's
// file of the same name is left alone.
func stage(log *slog.Logger, control *config.Control, chosen func(name string) bool) error {
	packaged, err := manifests.Packaged(control)
	if err != nil {
		return err
	}
	problems := []error{os.MkdirAll(control.ManifestsDir(), 0o700)}
	for name, content := range packaged {
		path := filepath.Join(control.ManifestsDir(), name)
		_, err := os.Lstat(path)
		absent := errors.Is(err, fs.ErrNotExist)
		existing, _ := textfile.Read(path, maxPackagedBytes)
		switch {
		case !chosen(name):
		case !absent && !bytes.HasPrefix(existing, []byte(packagedMark)):
			log.Info(path + " is your own file, so it stands in for the packaged one")
		case !source.Disabled(name, control.Skips):
			header := packagedMark + " and rewritten at each start. To change it, write " + name + ".patch.\n"
			problems = append(problems, atomicfile.Write(path, append([]byte(header), content...), 0o600))
		case !absent && source.Disabled(name, control.Disables):
			problems = append(problems, os.Remove(path))
		}
	}
	return errors.Join(problems...)
}

// isPackaged tells knarr's own files from a user's.
func isPackaged(root, path string) bool {
	if filepath.Dir(path) != filepath.Clean(root) {
		return false
	}
	content, _ := textfile.Read(path, maxPackagedBytes)
	return bytes.HasPrefix(content, []byte(packagedMark))
}
