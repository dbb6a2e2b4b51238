package host

import (
	"errors"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// DiskSpace measures, in bytes, the file system on which path is or would be.
func DiskSpace(path string) (free, total int64, err error) {
	var disk unix.Statfs_t
	for err = unix.Statfs(path, &disk); errors.Is(err, unix.ENOENT) && path != filepath.Dir(path); err = unix.Statfs(path, &disk) {
		path = filepath.Dir(path)
	}
	return int64(disk.Bavail) * disk.Bsize, int64(disk.Blocks) * disk.Bsize, err
}
