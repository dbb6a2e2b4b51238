package snapshot

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/fsnotify/fsnotify"
)

const (
	firstUploadDelay = 2 * time.Second
	remindInterval   = time.Minute
)

// request is a snapshot for the bucket. It has a Location if it is there already.
type request struct {
	Path     string    `json:"path"`
	Created  time.Time `json:"created"`
	Location string    `json:"location,omitempty"`
	// note is the file in which a command has asked for it.
	note string
}

// HandOver tells the running server of a snapshot that a command has uploaded to the location, or with
// none has failed to. It reports false if the server does not use that bucket.
func (k Keeper) HandOver(archive *Archive, location string) (bool, error) {
	if _, same := k.Uploads(); !same || !k.Control.Snapshots.S3.Enable {
		return false, nil
	}
	path, err := filepath.Abs(archive.Path)
	if err == nil {
		err = writeProgress(filepath.Join(k.progressPath(requestsDir), filepath.Base(path)), request{Path: path, Created: archive.Created, Location: location})
	}
	return err == nil, err
}

// courier keeps the bucket up to date. It is apart from the schedule, which a bucket that hangs must not delay.
type courier struct {
	Keeper
	Uploads
	failingSince, nextReport time.Time
}

// Deliver uploads snapshots until ctx ends: those that wait, each that saved announces, and those that
// commands hand over. After a failure it tries again, ever less often.
func (k Keeper) Deliver(ctx context.Context, saved <-chan struct{}) error {
	c := &courier{Keeper: k}
	c.Uploads, _ = k.Uploads()
	watcher, err := fsnotify.NewWatcher()
	if err != nil {
		return err
	}
	defer watcher.Close()
	due := time.NewTimer(0)
	defer due.Stop()
	for {
		select {
		case <-ctx.Done():
			return nil
		case event := <-watcher.Events:
			if !event.Has(fsnotify.Create) || isHidden(filepath.Base(event.Name)) {
				continue
			}
		case <-watcher.Errors: //nolint:errcheck // events were lost, and the cure is a look
		case <-saved:
		case <-due.C:
		}
		due.Stop()
		watchErr := errors.Join(os.MkdirAll(k.progressPath(requestsDir), 0o700), watcher.Add(k.progressPath(requestsDir)))
		if failure := errors.Join(c.deliver(ctx), watchErr); failure == nil {
			c.failingSince, c.nextReport = time.Time{}, time.Time{}
		} else if ctx.Err() == nil {
			due.Reset(c.backOff(failure))
		}
	}
}

func isHidden(name string) bool { return strings.HasPrefix(name, ".") }

// owed lists what the bucket should get, newest first.
func (c *courier) owed(ctx context.Context) (owed []request) {
	if settings := c.Control.Snapshots; !settings.Disable {
		// A directory that is away for a while must not have everything sent again.
		if scheduled, err := c.scheduled(ctx); err == nil && len(scheduled) > 0 {
			c.Done = slices.DeleteFunc(c.Done, func(name string) bool {
				return !slices.ContainsFunc(scheduled, func(l Listed) bool { return l.Name == name })
			})
			for _, l := range scheduled[max(len(scheduled)-bucketRetention(settings), 0):] {
				if !slices.Contains(c.Done, l.Name) {
					owed = append(owed, request{Path: filepath.Join(settings.Dir, l.Name), Created: l.Created})
				}
			}
		}
	}
	notes, _ := os.ReadDir(c.progressPath(requestsDir)) // Deliver reports one that it cannot make
	for _, entry := range notes {
		if note := filepath.Join(c.progressPath(requestsDir), entry.Name()); !isHidden(entry.Name()) {
			asked := readProgress[request](note)
			asked.note = note
			owed = append(owed, asked)
		}
	}
	slices.SortStableFunc(owed, func(a, b request) int { return b.Created.Compare(a.Created) })
	return owed
}

// deliver stops at the first failure.
func (c *courier) deliver(ctx context.Context) (failure error) {
	owed := c.owed(ctx)
	c.Pending = len(owed)
	for _, r := range owed {
		if failure = c.send(ctx, r); failure != nil {
			break
		}
		c.Pending--
	}
	if (c.Pending < len(owed) || failure == nil && c.PruneFailure != "") && !c.Control.Snapshots.Disable {
		c.prune(ctx)
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	c.Failure = textOf(failure)
	return errors.Join(failure, writeProgress(c.progressPath(uploadsFile), c.Uploads))
}

func (c *courier) send(ctx context.Context, r request) error {
	if _, err := os.Stat(r.Path); r.Location == "" && !errors.Is(err, fs.ErrNotExist) {
		if r.Location, err = c.Upload(ctx, r.Path); err != nil {
			return err
		}
		c.Log.Info("uploaded the snapshot " + r.Location)
	}
	// A time in the future is from a clock that was wrong.
	if r.Location != "" && (!r.Created.Before(c.LastTaken) || time.Until(c.LastTaken) > 0) {
		c.Last, c.LastTaken = r.Location, r.Created
	}
	if r.note != "" {
		return os.Remove(r.note)
	}
	c.Done = append(c.Done, filepath.Base(r.Path))
	return nil
}

func (c *courier) prune(ctx context.Context) {
	b, err := openBucket(c.Control.Snapshots)
	if err == nil {
		_, err = c.pruneShelf(ctx, b, c.Control.Snapshots.Name)
	}
	if c.PruneFailure = textOf(err); err != nil && ctx.Err() == nil {
		c.Log.Error("cannot prune the snapshots in S3: " + err.Error())
	}
}

// backOff reports a failure, and returns the time until the next try.
func (c *courier) backOff(failure error) time.Duration {
	now := time.Now()
	if c.failingSince.IsZero() {
		c.failingSince = now
	}
	if now.After(c.nextReport) {
		c.Log.Error(fmt.Sprintf("an upload failed, and is tried again (%d waiting): %v", c.Pending, failure))
		c.nextReport = now.Add(remindInterval)
	}
	return min(max(now.Sub(c.failingSince)/4, firstUploadDelay), retryDelay)
}
