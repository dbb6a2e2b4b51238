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

// IsFull reports whether a write failed for lack of space or of quota.
func IsFull(err error) bool { return errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) }

// ReadOnlyCure is the next step for a disk that IsReadOnly.
const ReadOnlyCure = "look for disk errors in dmesg; then check the file system, or mount it read-write"

// IsReadOnly tries a nameless file in dir, because ext4 stops writing after an error
// with no change to its mount flags.
func IsReadOnly(dir string) bool {
	file, err := unix.Open(dir, unix.O_TMPFILE|unix.O_WRONLY|unix.O_CLOEXEC, 0o600)
	if err == nil {
		_ = unix.Close(file) // nothing was written to it
	}
	return errors.Is(err, unix.EROFS)
}
