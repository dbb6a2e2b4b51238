package source

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// Stamp examines the file's inputs now. The stamp changes with any write to
// one of them, and open says that a program has one open for writing.
func (f *File) Stamp() (stamp string, open bool) {
	sum := sha256.New()
	for _, path := range f.consulted {
		fmt.Fprintln(sum, stampOf(path))
		open = open || pathHasWriter(path)
	}
	return hex.EncodeToString(sum.Sum(nil)), open
}

// A stamp is what stat says of a path. No path has the zero stamp.
type stamp struct {
	device, inode uint64
	size          int64
	mtime, ctime  unix.Timespec
	failure       error
}

func stampOf(path string) stamp {
	var info unix.Stat_t
	if err := unix.Stat(path, &info); err != nil {
		return stamp{failure: err}
	}
	s := stamp{device: info.Dev, inode: info.Ino}
	// The times of a directory or a device say nothing about any input.
	if info.Mode&unix.S_IFMT == unix.S_IFREG {
		s.size, s.mtime, s.ctime = info.Size, info.Mtim, info.Ctim
	}
	return s
}

// openWithoutWaiting is safe even if path has just become a pipe.
func openWithoutWaiting(path string) (*os.File, error) {
	return os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0)
}

func pathHasWriter(path string) bool {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return false
	}
	file, err := openWithoutWaiting(path)
	if err != nil {
		return false
	}
	defer file.Close()
	return hasWriter(file)
}

// hasWriter asks for a read lease, which the kernel refuses while anyone can
// write. Where leases do not work, files count as closed.
func hasWriter(file *os.File) bool {
	fd := file.Fd()
	_, err := unix.FcntlInt(fd, unix.F_SETLEASE, unix.F_RDLCK)
	if err == nil {
		// Writers wait while the lease is held.
		_, _ = unix.FcntlInt(fd, unix.F_SETLEASE, unix.F_UNLCK)
		return false
	}
	var filesystem unix.Statfs_t
	if !errors.Is(err, unix.EAGAIN) || unix.Fstatfs(int(fd), &filesystem) != nil {
		return false
	}
	switch uint32(filesystem.Type) {
	case unix.NFS_SUPER_MAGIC, unix.CIFS_SUPER_MAGIC, unix.SMB2_SUPER_MAGIC:
		// These give the same answer whenever the server has not delegated the file.
		return false
	}
	return true
}
