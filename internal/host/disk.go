package host

import (
	"errors"
	"fmt"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// fileSystemOf describes the file system on which path is or would be.
func fileSystemOf(path string) (disk unix.Statfs_t, err error) {
	err = unix.Statfs(path, &disk)
	if errors.Is(err, unix.ENOENT) && path != filepath.Dir(path) {
		return fileSystemOf(filepath.Dir(path))
	}
	return disk, err
}

// DiskSpace measures, in bytes, the file system on which path is or would be.
func DiskSpace(path string) (free, total int64, err error) {
	disk, err := fileSystemOf(path)
	return int64(disk.Bavail) * disk.Bsize, int64(disk.Blocks) * disk.Bsize, err
}

// CheckCanExecute refuses a data directory from which the unpacked programs could not run.
func CheckCanExecute(dataDir string) error {
	programs := filepath.Join(dataDir, "data")
	if disk, err := fileSystemOf(programs); err == nil && disk.Flags&unix.ST_NOEXEC != 0 {
		return fmt.Errorf("%s is on a file system that is mounted noexec, and knarr runs programs from it: "+
			"remove noexec from /etc/fstab and remount it with exec, or choose another --data-dir", programs)
	}
	return nil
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

// FormatSize spells a number of bytes for people.
func FormatSize(bytes int64) string {
	if bytes >= 1<<30 {
		return fmt.Sprintf("%.1f GiB", float64(bytes)/(1<<30))
	}
	return fmt.Sprintf("%.1f MiB", float64(bytes)/(1<<20))
}
