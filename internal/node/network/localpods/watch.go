package localpods

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"

	"github.com/fsnotify/fsnotify"
	"golang.org/x/sys/unix"

	"knarr/internal/base/retry"
)

// Watch calls changed, until ctx ends, when List may have another answer. It does not let events settle, since a
// pod is waiting. While inotify fails, it says so in the log and calls changed at each new attempt instead.
func Watch(ctx context.Context, log *slog.Logger, changed func()) {
	go watchDirs(ctx, log, Dirs(), changed)
}

func watchDirs(ctx context.Context, log *slog.Logger, dirs []string, changed func()) {
	for ctx.Err() == nil {
		var watcher *fsnotify.Watcher
		err := retry.Until(ctx, log, "a watch of the pods' network records", func() (err error) {
			// A record may have changed while nothing was watching.
			defer changed()
			watcher, err = openWatcher(dirs)
			if errors.Is(err, unix.EMFILE) || errors.Is(err, unix.ENOSPC) {
				return fmt.Errorf("%w: raise the sysctls fs.inotify.max_user_instances and max_user_watches", err)
			}
			return err
		})
		if err != nil {
			return // ctx has ended
		}
		relayEvents(ctx, watcher, dirs, changed)
		watcher.Close()
	}
}

func openWatcher(dirs []string) (*fsnotify.Watcher, error) {
	watcher, err := fsnotify.NewWatcher()
	if err != nil {
		return nil, err
	}
	for _, dir := range dirs {
		if err := cmp.Or(os.MkdirAll(dir, 0o700), watcher.Add(dir)); err != nil {
			watcher.Close()
			return nil, fmt.Errorf("watch %s: %w", dir, err)
		}
	}
	return watcher, nil
}

// relayEvents returns when ctx ends, or when one of the directories may have been removed.
func relayEvents(ctx context.Context, watcher *fsnotify.Watcher, dirs []string, changed func()) {
	for {
		select {
		case <-ctx.Done():
			return
		case event := <-watcher.Events:
			if slices.Contains(dirs, event.Name) {
				return
			}
		case <-watcher.Errors: //nolint:errcheck // events were lost, and the cure is a scan
		}
		changed()
	}
}
