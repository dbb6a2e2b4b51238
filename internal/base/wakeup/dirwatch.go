package wakeup

import (
	"context"
	"os"
	"time"

	"github.com/fsnotify/fsnotify"
)

const (
	// settleTime gathers the events of one copy or save.
	settleTime = 300 * time.Millisecond
	// rescanInterval covers what inotify cannot see, such as a link's target or
	// a directory that was replaced.
	rescanInterval = time.Minute
)

// WatchDir calls scan at once and after each burst of changes in dir or of signals
// on wake, until ctx ends. A scan that returns false is repeated after retryDelay.
func WatchDir(
	ctx context.Context, dir string, wake <-chan struct{}, retryDelay time.Duration, scan func() (done bool),
) error {
	watcher, err := fsnotify.NewWatcher()
	if err != nil {
		return err
	}
	defer watcher.Close()
	due := time.NewTimer(0)
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-wake:
			due.Reset(settleTime)
		case <-watcher.Events:
			due.Reset(settleTime)
		case <-watcher.Errors: //nolint:errcheck // events were lost, and the cure is a scan
			due.Reset(settleTime)
		case <-due.C:
			watching := os.MkdirAll(dir, 0o700) == nil && watcher.Add(dir) == nil
			if done := scan(); done && watching {
				due.Reset(rescanInterval)
			} else {
				due.Reset(retryDelay)
			}
		}
	}
}
