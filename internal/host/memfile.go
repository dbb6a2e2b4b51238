package host

import (
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// MemoryProgram returns a file that can be run by its FDPath.
func MemoryProgram(name string, content io.Reader) (*os.File, error) {
	return sealedMemoryFile(name, unix.MFD_CLOEXEC|unix.MFD_EXEC, content)
}

// MemoryFile returns a file that stays open across an exec.
func MemoryFile(name string, content io.Reader) (*os.File, error) {
	return sealedMemoryFile(name, unix.MFD_NOEXEC_SEAL, content)
}

// FDPath returns a path to the file that works for as long as the file is open.
func FDPath(file *os.File) string { return fmt.Sprintf("/proc/self/fd/%d", file.Fd()) }

// sealedMemoryFile cannot be written to, so a program fails rather than saving
// to a file that is about to vanish.
func sealedMemoryFile(name string, flags int, content io.Reader) (*os.File, error) {
	flags |= unix.MFD_ALLOW_SEALING
	fd, err := unix.MemfdCreate(name, flags)
	if errors.Is(err, unix.EINVAL) {
		// Linux before 6.3 knows neither flag, and lets any such file run.
		fd, err = unix.MemfdCreate(name, flags&^(unix.MFD_EXEC|unix.MFD_NOEXEC_SEAL))
	}
	if errors.Is(err, unix.EACCES) {
		return nil, fmt.Errorf("the sysctl vm.memfd_noexec forbids running %s from memory: %w", name, err)
	}
	if err != nil {
		return nil, fmt.Errorf("load %s into memory: %w", name, err)
	}
	file := os.NewFile(uintptr(fd), name)
	_, err = io.Copy(file, content)
	if err == nil {
		_, err = unix.FcntlInt(file.Fd(), unix.F_ADD_SEALS, unix.F_SEAL_WRITE|unix.F_SEAL_SHRINK|unix.F_SEAL_GROW)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("load %s into memory: %w", name, err), file.Close())
	}
	return file, nil
}
