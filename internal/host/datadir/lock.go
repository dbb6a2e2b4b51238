package datadir

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// Locks are held for as long as their files are open.
type Locks []*os.File

// Release gives the locks up.
func (l Locks) Release() {
	for _, file := range l {
		file.Close()
	}
}

// lock takes a record lock, which the kernel drops when the holder dies and
// which, unlike flock, can name its holder.
func lock(path, what string) (*os.File, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	whole := unix.Flock_t{Type: unix.F_WRLCK}
	err = unix.FcntlFlock(file.Fd(), unix.F_SETLK, &whole)
	if err == nil {
		return file, nil
	}
	defer file.Close()
	if !errors.Is(err, unix.EAGAIN) && !errors.Is(err, unix.EACCES) {
		return nil, fmt.Errorf("lock %s: %w", path, err)
	}
	holder := ""
	if unix.FcntlFlock(file.Fd(), unix.F_GETLK, &whole) == nil && whole.Pid > 0 {
		holder = fmt.Sprintf(" (process %d)", whole.Pid)
	}
	return nil, fmt.Errorf("another knarr%s is using %s: stop it first", holder, what)
}

// Relock takes a lock again after an exec, at which Linux before 5.11 drops it.
func Relock(fd uintptr) error {
	if err := unix.FcntlFlock(fd, unix.F_SETLK, &unix.Flock_t{Type: unix.F_WRLCK}); err != nil {
		return fmt.Errorf("another knarr has started at the same moment: %w", err)
	}
	return nil
}

// Holder returns the process of the knarr that runs on this host, or 0. The holder
// itself must not call it, since closing the file would release its lock.
func Holder() int {
	file, err := os.Open(filepath.Join(RunDir, "lock"))
	if err != nil {
		return 0
	}
	defer file.Close()
	whole := unix.Flock_t{Type: unix.F_WRLCK}
	if unix.FcntlFlock(file.Fd(), unix.F_GETLK, &whole) != nil || whole.Type == unix.F_UNLCK {
		return 0
	}
	return int(whole.Pid)
}
