package deploy

import (
	"bytes"
	"errors"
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
		absent := !atomicfile.Exists(path)
		switch {
		case !chosen(name):
		case !absent && !isPackaged(control.ManifestsDir(), path):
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
