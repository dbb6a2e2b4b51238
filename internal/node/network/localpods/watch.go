package localpods

import (
	"context"
	"log/slog"
	"slices"

	"knarr/internal/base/retry"
	"knarr/internal/base/wakeup"
)

// Watch calls changed, until ctx ends, when List may have another answer. It does not let events settle, since a
// pod is waiting. While inotify fails, it says so in the log and calls changed at each new attempt instead.
func Watch(ctx context.Context, log *slog.Logger, changed func()) {
	go watchDirs(ctx, log, Dirs(), changed)
}

func watchDirs(ctx context.Context, log *slog.Logger, dirs []string, changed func()) {
	for ctx.Err() == nil {
		var watcher wakeup.DirWatcher
		err := retry.Until(ctx, log, "a watch of the pods' network records", func() error {
			// A record may have changed while nothing was watching.
			defer changed()
			for _, dir := range dirs {
				if err := watcher.Add(dir); err != nil {
					return err
				}
			}
			return nil
		})
		if err == nil {
			relayEvents(ctx, &watcher, dirs, changed)
		}
		watcher.Close()
	}
}

// relayEvents returns when ctx ends, or when one of the directories may have been removed.
func relayEvents(ctx context.Context, watcher *wakeup.DirWatcher, dirs []string, changed func()) {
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
