package volumes

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/moby/sys/mountinfo"

	"knarr/internal/retry"
)

// belongsTo reports whether name is one path element, and of this volume alone.
func belongsTo(name, volume string) bool {
	return strings.HasPrefix(volume, "pvc-") && strings.HasPrefix(name, volume+"_") && !strings.Contains(name, "/")
}

// create may be repeated. The directory is open to any user that a pod runs as,
// and the root's mode keeps the host's users out.
func create(root, volume, name string) (string, error) {
	if !belongsTo(name, volume) {
		return "", retry.Permanent(fmt.Errorf("%q is not a directory name for the volume %s", name, volume))
	}
	if err := os.MkdirAll(filepath.Dir(root), 0o755); err != nil {
		return "", err
	}
	if err := os.Mkdir(root, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return "", err
	}
	path := filepath.Join(root, name)
	if err := os.Mkdir(path, 0o777); err != nil && !errors.Is(err, fs.ErrExist) {
		return "", err
	}
	if info, err := os.Lstat(path); err != nil || !info.IsDir() {
		return "", errors.Join(err, fmt.Errorf("%s is not a directory: remove it", path))
	}
	return path, errors.Join(os.Chmod(path, 0o777), flush(path), flush(root), flush(filepath.Dir(root)))
}

func flush(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// remove follows no link below the root, and deletes nothing while a file
// system is mounted in the volume.
func remove(root, volume, path string) error {
	name := filepath.Base(path)
	if path != filepath.Join(root, name) || !belongsTo(name, volume) {
		return retry.Permanent(fmt.Errorf("%s is not this volume's directory in %s: delete the data and the PersistentVolume yourself", path, root))
	}
	resolved, err := filepath.EvalSymlinks(root)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	mounts, err := mountinfo.GetMounts(mountinfo.PrefixFilter(filepath.Join(resolved, name)))
	if err != nil {
		return err
	}
	if len(mounts) > 0 {
		return fmt.Errorf("%s is a mount point: unmount it", mounts[0].Mountpoint)
	}
	inside, err := os.OpenRoot(resolved)
	if err != nil {
		return err
	}
	defer inside.Close()
	return errors.Join(inside.RemoveAll(name), flush(resolved))
}
