package lab

import (
	"errors"
	"fmt"
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

// namespaces are held by descriptor, not by name, so they go when we do.
type namespaces []*os.File

func openNamespaces(procDir string, kinds ...string) (namespaces, error) {
	var opened namespaces
	for _, kind := range kinds {
		f, err := os.Open(procDir + "/ns/" + kind)
		if err != nil {
			return nil, errors.Join(err, opened.close())
		}
		opened = append(opened, f)
	}
	return opened, nil
}

func (ns namespaces) close() error {
	var errs []error
	for _, f := range ns {
		errs = append(errs, f.Close())
	}
	return errors.Join(errs...)
}

// do calls f inside the namespaces. Goroutines that f starts are outside.
func (ns namespaces) do(f func() error) error {
	return onSpareThread(func() error {
		// Threads share a root directory, and setns refuses to change a shared one.
		if err := unix.Unshare(unix.CLONE_FS); err != nil {
			return fmt.Errorf("unshare the root directory: %w", err)
		}
		// Modes are then exactly as asked, whatever the caller's umask.
		unix.Umask(0o022)
		for _, file := range ns {
			if err := setns(file); err != nil {
				return fmt.Errorf("enter %s: %w", file.Name(), err)
			}
		}
		return f()
	})
}

// setns keeps the descriptor from being closed and reused during the call:
// clients may still be dialling while a lab is removed.
func setns(file *os.File) error {
	raw, err := file.SyscallConn()
	if err != nil {
		return err
	}
	var setErr error
	err = raw.Control(func(fd uintptr) { setErr = unix.Setns(int(fd), 0) })
	return errors.Join(err, setErr)
}

// onSpareThread calls f on a thread that is destroyed afterwards, so f may
// change it for good.
func onSpareThread(f func() error) error {
	done := make(chan error, 1)
	go func() {
		// Also reached if f ends its goroutine, as t.Fatal does.
		err := errors.New("the function did not return")
		defer func() { done <- err }()
		runtime.LockOSThread()
		if unix.Gettid() == unix.Getpid() {
			// The main thread is never destroyed, and /proc/self describes it.
			// Holding it sends the next attempt elsewhere.
			defer runtime.UnlockOSThread()
			err = onSpareThread(f)
			return
		}
		err = f()
	}()
	return <-done
}
