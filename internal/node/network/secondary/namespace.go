package secondary

import (
	"errors"
	"runtime"

	"github.com/vishvananda/netns"
	"golang.org/x/sys/unix"

	"knarr/internal/base/retry"
)

// namespace is a pod's network namespace. It is opened only for a moment, since an open one outlives its pod.
type namespace struct {
	Path string
	// Inode is needed because Docker's paths hold a process id, which may be another's by now.
	Inode uint64
}

func namespaceAt(path string) (namespace, error) {
	var stat unix.Stat_t
	err := unix.Stat(path, &stat)
	return namespace{path, stat.Ino}, err
}

func (n namespace) exists() bool {
	found, err := namespaceAt(n.Path)
	return err == nil && found == n
}

// do runs work inside the namespace. The sockets that work opens stay in it.
func (n namespace) do(work func() error) error {
	if !n.exists() {
		return retry.Permanent(errors.New("the pod's network namespace is gone"))
	}
	result := make(chan error)
	go func() {
		runtime.LockOSThread()
		if unix.Gettid() == unix.Getpid() {
			// /proc/net shows the whole process the main thread's namespace. While this waits, another thread is used.
			defer runtime.UnlockOSThread()
			result <- n.do(work)
			return
		}
		result <- n.visit(work)
	}()
	return <-result
}

// visit leaves its thread locked if it cannot come back, so that the thread ends with its goroutine.
func (n namespace) visit(work func() error) error {
	home, err := netns.Get()
	if err != nil {
		return err
	}
	defer home.Close()
	pod, err := netns.GetFromPath(n.Path)
	if err == nil {
		defer pod.Close()
		err = netns.Set(pod)
	}
	if err == nil {
		err = work()
	}
	if err := netns.Set(home); err != nil {
		return err
	}
	runtime.UnlockOSThread()
	return err
}
