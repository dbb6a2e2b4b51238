package install

import (
	"errors"
	"fmt"
	"path/filepath"

	"knarr/internal/admin/installed"
	"knarr/internal/base/atomicfile"
	"knarr/internal/release"
)

// checkPlaces fails if the install would replace what is not knarr's.
func (i *installer) checkPlaces() error {
	var errs []error
	for _, file := range append(i.unit.Files(), i.scripts()...) {
		if !filepath.IsAbs(file.Path) {
			errs = append(errs,
				fmt.Errorf("%s is not an absolute path: correct KILLALL_K3S_SH or UNINSTALL_K3S_SH", file.Path))
		} else if atomicfile.Exists(file.Path) &&
			(atomicfile.CheckPlain(file.Path) != nil || !i.earlier.Made(file.Path)) {
			errs = append(errs, notOurs(file.Path))
		}
	}
	for _, link := range i.links() {
		if !atomicfile.IsLink(link) && atomicfile.CheckPlain(link) != nil {
			errs = append(errs, notOurs(link))
		}
	}
	switch binary := i.Service.Binary; {
	case i.readOnly && i.earlier.HasService() && !release.Same(i.self, binary):
		errs = append(errs, fmt.Errorf("%s is not this program, and its directory is read-only to the installer: "+
			"put this program there, or set INSTALL_KNARR_BIN_DIR_READ_ONLY=false", binary))
	case i.readOnly || i.earlier.HasService():
	case atomicfile.Exists(binary) && !installed.IsKnarr(binary) && !release.Same(i.self, binary):
		errs = append(errs, notOurs(binary))
	}
	return errors.Join(errs...)
}

func notOurs(path string) error {
	return fmt.Errorf("%s is there already, and the installer has not made it: move it away", path)
}

// link keeps a program that INSTALL_KNARR_SYMLINK=force displaces, for the uninstall to put back.
func (i *installer) link(path string) error {
	if atomicfile.Exists(path) && !i.Made(path) {
		aside, err := atomicfile.SetAside(path)
		if err != nil {
			return err
		}
		fmt.Fprintf(i.Out, "Keeping %s as %s until knarr is uninstalled\n", path, aside)
		if i.Displaced == nil {
			i.Displaced = map[string]string{}
		}
		i.Displaced[path] = aside
		if err := i.Write(); err != nil {
			return err
		}
	}
	return atomicfile.Symlink(i.Service.Binary, path)
}
