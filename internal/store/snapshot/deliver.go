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

	"knarr/internal/base/atomicfile"
	"knarr/internal/base/retry"
	"knarr/internal/base/wakeup"
)

const firstUploadDelay = 2 * time.Second

// request is a snapshot for the bucket. It has a Location if it is there already.
type request struct {
	Path     string    `json:"path"`
	Created  time.Time `json:"created"`
	Location string    `json:"location,omitempty"`
	// note is the file in which a command has asked for it.
	note string
}

// HandOver tells the running server of a snapshot that a command has uploaded. An empty location means
// that the upload failed, and the server retries it. It reports false if the server uses another bucket.
func (k Keeper) HandOver(archive *Archive, location string) (bool, error) {
	if _, same := k.Uploads(); !same || !k.Control.Snapshots.S3.Enable {
		return false, nil
	}
	path, err := filepath.Abs(archive.Path)
	if err == nil {
		note := filepath.Join(k.progressPath(requestsDir), filepath.Base(path))
		err = atomicfile.WriteJSON(note, request{Path: path, Created: archive.Created, Location: location})
	}
	return err == nil, err
}

// uploader keeps the bucket up to date. It is apart from the schedule, which a bucket that hangs must not delay.
type uploader struct {
	Keeper
	Uploads
	failingSince time.Time
	reminder     retry.Reminder
}

// Deliver uploads snapshots until ctx ends: those that wait, each that saved announces, and those that
// commands hand over. After a failure it tries again, ever less often.
func (k Keeper) Deliver(ctx context.Context, saved <-chan struct{}) error {
	u := &uploader{Keeper: k}
	u.Uploads, _ = k.Uploads()
	var watcher wakeup.DirWatcher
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
		case <-watcher.Errors: //nolint:errcheck // events were lost, so read the directory again
		case <-saved:
		case <-due.C:
		}
		due.Stop()
		watchErr := watcher.Add(k.progressPath(requestsDir))
		if failure := errors.Join(u.deliver(ctx), watchErr); failure == nil {
			u.failingSince, u.reminder = time.Time{}, retry.Reminder{}
		} else if ctx.Err() == nil {
			due.Reset(u.backOff(failure))
		}
	}
}

func isHidden(name string) bool { return strings.HasPrefix(name, ".") }

// pending lists what the bucket should get, newest first.
func (u *uploader) pending(ctx context.Context) []request {
	pending := u.pendingScheduled(ctx)
	notes, _ := os.ReadDir(u.progressPath(requestsDir)) // Deliver reports one that it cannot make
	for _, entry := range notes {
		if note := filepath.Join(u.progressPath(requestsDir), entry.Name()); !isHidden(entry.Name()) {
			asked, _ := atomicfile.ReadJSON[request](note)
			asked.note = note
			pending = append(pending, asked)
		}
	}
	slices.SortStableFunc(pending, func(a, b request) int { return b.Created.Compare(a.Created) })
	return pending
}

// pendingScheduled lists the scheduled snapshots that are within the bucket's retention and not uploaded yet.
func (u *uploader) pendingScheduled(ctx context.Context) (pending []request) {
	settings := u.Control.Snapshots
	if settings.Disable {
		return nil
	}
	scheduled, err := u.scheduled(ctx)
	if err != nil || len(scheduled) == 0 {
		// Done is kept, or a directory that is unmounted for a while would have everything sent again.
		return nil
	}
	u.Done = slices.DeleteFunc(u.Done, func(name string) bool {
		return !slices.ContainsFunc(scheduled, func(l Listed) bool { return l.Name == name })
	})
	for _, l := range scheduled[max(len(scheduled)-bucketRetention(settings), 0):] {
		if !slices.Contains(u.Done, l.Name) {
			pending = append(pending, request{Path: filepath.Join(settings.Dir, l.Name), Created: l.Created})
		}
	}
	return pending
}

// deliver stops at the first failure.
func (u *uploader) deliver(ctx context.Context) (failure error) {
	pending := u.pending(ctx)
	u.Pending = len(pending)
	for _, r := range pending {
		failure = u.send(ctx, r)
		if failure != nil {
			break
		}
		u.Pending--
	}
	if (u.Pending < len(pending) || failure == nil && u.PruneFailure != "") && !u.Control.Snapshots.Disable {
		u.prune(ctx)
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	u.Failure = textOf(failure)
	return errors.Join(failure, atomicfile.WriteJSON(u.progressPath(uploadsFile), u.Uploads))
}

func (u *uploader) send(ctx context.Context, r request) error {
	if _, err := os.Stat(r.Path); r.Location == "" && !errors.Is(err, fs.ErrNotExist) {
		r.Location, err = u.Upload(ctx, r.Path)
		if err != nil {
			return err
		}
		u.Log.Info("uploaded the snapshot " + r.Location)
	}
	// A time in the future is from a clock that was wrong.
	if r.Location != "" && (!r.Created.Before(u.LastTaken) || time.Until(u.LastTaken) > 0) {
		u.Last, u.LastTaken = r.Location, r.Created
	}
	if r.note != "" {
		return os.Remove(r.note)
	}
	u.Done = append(u.Done, filepath.Base(r.Path))
	return nil
}

func (u *uploader) prune(ctx context.Context) {
	b, err := u.openBucket(ctx)
	if err == nil {
		_, err = u.pruneStorage(ctx, b, u.Control.Snapshots.Name)
	}
	u.PruneFailure = textOf(err)
	if err != nil && ctx.Err() == nil {
		u.Log.Error("cannot prune the snapshots in S3: " + err.Error())
	}
}

// backOff reports a failure, and returns the time until the next try.
func (u *uploader) backOff(failure error) time.Duration {
	now := time.Now()
	if u.failingSince.IsZero() {
		u.failingSince = now
	}
	if u.reminder.Due() {
		u.Log.Error(fmt.Sprintf("an upload failed, and is tried again (%d waiting): %v", u.Pending, failure))
	}
	return min(max(now.Sub(u.failingSince)/4, firstUploadDelay), retryDelay)
}
