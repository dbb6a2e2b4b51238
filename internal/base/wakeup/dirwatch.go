package wakeup

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/fsnotify/fsnotify"
	"golang.org/x/sys/unix"
)

const (
	// settleTime gathers the events of one copy or save.
	settleTime = 300 * time.Millisecond
	// rescanInterval covers what inotify cannot see, such as a link's target or
	// a directory that was replaced.
	rescanInterval = time.Minute
)

// DirWatcher gets its inotify instance at the first Add that can have one, since a host may have run
// out of them for a while. Until then its channels are nil, and so never ready.
type DirWatcher struct {
	Events <-chan fsnotify.Event
	Errors <-chan error
	notify *fsnotify.Watcher
}

// Add creates dir if it is missing, and watches it. It may be called again after a failure.
func (w *DirWatcher) Add(dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return fmt.Errorf("watch %s: %w", dir, err)
	}
	switch err := w.add(dir); {
	case errors.Is(err, unix.EMFILE) || errors.Is(err, unix.ENOSPC):
		return fmt.Errorf("watch %s: %w: raise the sysctls fs.inotify.max_user_instances and max_user_watches", dir, err)
	case err != nil:
		return fmt.Errorf("watch %s: %w", dir, err)
	}
	return nil
}

func (w *DirWatcher) add(dir string) error {
	if w.notify == nil {
		notify, err := fsnotify.NewWatcher()
		if err != nil {
			return err
		}
		w.notify, w.Events, w.Errors = notify, notify.Events, notify.Errors
	}
	return w.notify.Add(dir)
}

// Close ends all watches.
func (w *DirWatcher) Close() {
	if w.notify != nil {
		w.notify.Close()
	}
}

// WatchDir calls scan at once and after each burst of changes in dir or of signals on wake, until ctx ends.
// A scan that returns false is repeated after retryDelay, and so is every scan while dir cannot be watched.
func WatchDir(
	ctx context.Context, dir string, wake <-chan struct{}, retryDelay time.Duration, scan func() (done bool),
) {
	var watcher DirWatcher
	defer watcher.Close()
	due := time.NewTimer(0)
	for {
		select {
		case <-ctx.Done():
			return
		case <-wake:
			due.Reset(settleTime)
		case <-watcher.Events:
			due.Reset(settleTime)
		case <-watcher.Errors: //nolint:errcheck // events were lost, and the cure is a scan
			due.Reset(settleTime)
		case <-due.C:
			watching := watcher.Add(dir) == nil
			if done := scan(); done && watching {
				due.Reset(rescanInterval)
			} else {
				due.Reset(retryDelay)
			}
		}
	}
}
