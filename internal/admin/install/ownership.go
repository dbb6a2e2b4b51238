package install

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"knarr/internal/admin/installed"
	"knarr/internal/base/atomicfile"
	"knarr/internal/release"
)

// checkPlaces refuses before anything has changed if the install would replace what is not knarr's.
func (i *installer) checkPlaces() error {
	var errs []error
	for _, file := range append(i.Service.Manager().Files(), i.scripts()...) {
		if !filepath.IsAbs(file.Path) {
			errs = append(errs, fmt.Errorf("%s is not an absolute path: correct KILLALL_K3S_SH or UNINSTALL_K3S_SH", file.Path))
		} else if atomicfile.Exists(file.Path) && (atomicfile.CheckPlain(file.Path) != nil || !i.earlier.Made(file.Path)) {
			errs = append(errs, notOurs(file.Path))
		}
	}
	for _, link := range i.links() {
		if _, notLink := os.Readlink(link); notLink != nil && atomicfile.CheckPlain(link) != nil {
			errs = append(errs, notOurs(link))
		}
	}
	switch binary := i.Service.Binary; {
	case i.readOnly && i.earlier.HasService() && !release.Same(release.Self, binary):
		errs = append(errs, fmt.Errorf("%s is not this program, and its directory is read-only to the installer: "+
			"put this program there, or set INSTALL_KNARR_BIN_DIR_READ_ONLY=false", binary))
	case !i.readOnly && !i.earlier.HasService():
		errs = append(errs, checkBinaryPlace(binary))
	}
	if err := errors.Join(errs...); err != nil {
		return fmt.Errorf("%w; nothing was changed", err)
	}
	return nil
}

func checkBinaryPlace(path string) error {
	if atomicfile.Exists(path) && !installed.IsKnarr(path) && !release.Same(release.Self, path) {
		return notOurs(path)
	}
	return nil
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

// recallLayout gives the variables that place files their earlier values, unless they are set, if only to nothing.
func (i *installer) recallLayout() {
	given := func(names ...string) (found bool) {
		for _, name := range names {
			_, set := os.LookupEnv(name)
			found = found || set
		}
		return found
	}
	was := i.earlier.Layout
	if !given("INSTALL_KNARR_SYMLINK", "INSTALL_K3S_SYMLINK") {
		i.symlink = was.Symlink
	}
	if !given("INSTALL_KNARR_BIN_DIR_READ_ONLY", "INSTALL_K3S_BIN_DIR_READ_ONLY") {
		i.readOnly = was.ReadOnly
	}
	if !given("KILLALL_K3S_SH") {
		i.killAllScript = was.KillAllScript
	}
	if !given("UNINSTALL_K3S_SH") {
		i.uninstallScript = was.UninstallScript
	}
	i.Layout = installed.Layout{Symlink: i.symlink, ReadOnly: i.readOnly, KillAllScript: i.killAllScript, UninstallScript: i.uninstallScript}
}
