package localpods

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/fsnotify/fsnotify"
)

// Watch calls changed, until ctx ends, when List may have another answer.
func Watch(ctx context.Context, changed func()) error { return watchDirs(ctx, Dirs(), changed) }

// watchDirs does not let events settle, since a pod is waiting.
func watchDirs(ctx context.Context, dirs []string, changed func()) error {
	watcher, err := fsnotify.NewWatcher()
	if err != nil {
		return fmt.Errorf("watch the pods' network records: %w", err)
	}
	watch := func(dir string) error { return errors.Join(os.MkdirAll(dir, 0o700), watcher.Add(dir)) }
	for _, dir := range dirs {
		if err := watch(dir); err != nil {
			watcher.Close()
			return fmt.Errorf("watch %s: %w", dir, err)
		}
	}
	go func() {
		defer watcher.Close()
		for {
			select {
			case <-ctx.Done():
				return
			case event := <-watcher.Events:
				if slices.Contains(dirs, event.Name) {
					// It was removed. Should this fail, pods' changes still cause a scan.
					_ = watch(event.Name)
				}
			case <-watcher.Errors: //nolint:errcheck // events were lost, and the cure is a scan
			}
			changed()
		}
	}()
	return nil
}
