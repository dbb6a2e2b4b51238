package composestart

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	copyfs "github.com/containerd/continuity/fs"

	"knarr/internal/base/atomicfile"
)

// staging holds the copy until it is whole. While it exists, the volume has not been filled.
const staging = ".knarr-filling"

// fill gives an empty volume the files, owner and mode of a directory in an image.
func fill(volume, image, path string) error {
	source, err := copyfs.RootPath(image, path)
	if err != nil {
		return err
	}
	info, err := os.Stat(source)
	if errors.Is(err, fs.ErrNotExist) || err == nil && !info.IsDir() {
		return nil
	}
	if err != nil {
		return err
	}
	dir, err := os.Open(volume)
	if err != nil {
		return err
	}
	defer dir.Close()
	// Services that share the volume start together.
	if err := syscall.Flock(int(dir.Fd()), syscall.LOCK_EX); err != nil {
		return err
	}
	stage := filepath.Join(volume, staging)
	names, _ := dir.Readdirnames(2)
	if slices.ContainsFunc(names, func(name string) bool { return name != "lost+found" }) && !atomicfile.Exists(stage) {
		return nil
	}
	if err := copyThrough(stage, volume, source); err != nil {
		return err
	}
	owner := info.Sys().(*syscall.Stat_t)
	// Some file systems have no owners, and Docker too fills a volume there.
	if dir.Chown(int(owner.Uid), int(owner.Gid)) == nil {
		_ = dir.Chmod(info.Mode())
	}
	return os.RemoveAll(stage)
}

// copyThrough replaces nothing in the volume, so it can finish what an earlier run began.
func copyThrough(stage, volume, source string) error {
	if err := os.MkdirAll(stage, 0o700); err != nil {
		return err
	}
	// os.Root follows no link out of the volume, which its users can write to.
	root, err := os.OpenRoot(volume)
	if err != nil {
		return err
	}
	defer root.Close()
	copied := filepath.Join(staging, "copy")
	if err := root.RemoveAll(copied); err != nil {
		return err
	}
	if err := copyfs.CopyDir(filepath.Join(volume, copied), source, copyfs.WithAllowXAttrErrors()); err != nil {
		return err
	}
	entries, err := os.ReadDir(filepath.Join(volume, copied))
	for _, entry := range entries {
		if _, taken := root.Lstat(entry.Name()); taken != nil && err == nil {
			err = root.Rename(filepath.Join(copied, entry.Name()), entry.Name())
		}
	}
	return err
}
