package sqlitestore

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/k3s-io/kine/pkg/server"

	"knarr/internal/base/retry"
)

const (
	// A group shares one commit, and so one sync.
	maxGroupWrites = 256
	maxGroupBytes  = 1 << 20
)

// writer is the one goroutine that changes the table. Requests that arrive while
// it commits make up the next group.
type writer struct {
	*Store
	table *table
	// due is when the late writes must be on the disk, and flush fires then.
	due    time.Time
	flush  *time.Timer
	budget historyBudget
	// failing is set from the report of a disk fault until the report of its end.
	failing     bool
	lastFailure time.Time
	reminder    retry.Reminder
}

func (w *writer) run(ctx context.Context) {
	defer close(w.stopped)
	defer w.table.close()
	w.flush = time.NewTimer(0)
	for {
		select {
		case first := <-w.requests:
			w.serve(first)
		case <-w.flush.C:
			if w.flushLate() != nil {
				w.flush.Reset(eventDelay)
			}
		case <-ctx.Done():
			// A failure has been logged, and loses only what may be lost.
			_ = w.flushLate()
			return
		}
	}
}

func (w *writer) serve(next *request) {
	var group []*request
	for size := 0; next != nil && next.operation != housekeeping; {
		group, size, next = append(group, next), size+len(next.value), nil
		if len(group) < maxGroupWrites && size < maxGroupBytes {
			select {
			case next = <-w.requests:
			default:
			}
		}
	}
	err := w.apply(group)
	for _, r := range group {
		if err != nil {
			r.applied, r.kv, r.err = false, nil, server.NewErrSQLInsertFailed(err)
		}
		close(r.done)
	}
	// Writes wait for the trim, so history cannot grow faster than it is trimmed.
	w.trim()
	if next != nil {
		next.err = w.flushLate()
		if next.err == nil {
			next.err = next.task(w)
		}
		close(next.done)
	}
}

// apply makes a group visible as a whole, and only once what must be durable is.
func (w *writer) apply(group []*request) error {
	next := w.now()
	// Readers hold shorter slices, which appending leaves as they are.
	before, delay := len(next.late), renewalDelay
	for _, r := range group {
		last, err := w.lastChange(next.late, r.key)
		if err != nil {
			return err
		}
		if change := r.decide(last, next.revision+1); change != nil {
			next.revision, next.late = change.KV.ModRevision, append(next.late, change)
			if delay > 0 {
				delay = min(delay, allowedDelay(w.apiPrefix, change))
			}
		}
		r.revision = next.revision
	}
	changes := next.late[before:]
	if len(changes) == 0 {
		return nil
	}
	if delay == 0 || next.revision-next.stored > maxLateWrites || storedBytes(next.late) > maxLateBytes {
		if err := w.commit(&next); err != nil {
			return err
		}
	} else if due := time.Now().Add(delay); before == 0 || due.Before(w.due) {
		w.due = due
		w.flush.Reset(delay)
	}
	w.publish(next, changes)
	return nil
}

func (w *writer) lastChange(late []*server.Event, key string) (*server.Event, error) {
	for _, change := range slices.Backward(late) {
		if change.KV.Key == key {
			return change, nil
		}
	}
	return w.table.lastChange(key)
}

func (w *writer) flushLate() error {
	next := w.now()
	if len(next.late) == 0 {
		return nil
	}
	err := w.commit(&next)
	if err == nil {
		w.publish(next, nil)
	}
	return err
}

// commit moves a view's late writes to the disk.
func (w *writer) commit(next *view) error {
	if err := w.table.insert(next.late); err != nil {
		w.lastFailure = time.Now()
		if isDiskFault(err) && w.reminder.Due() {
			w.failing = true
			w.log.Error(fmt.Sprintf("the datastore cannot be written: free space on the disk of %s, or repair it. "+
				"Writes resume by themselves (%v)", w.table.path, err))
		}
		return err
	}
	// On a full disk, the odd write still fits into pages that the file has.
	if w.failing && time.Since(w.lastFailure) > 3*time.Second {
		w.failing = false
		w.log.Info("the datastore can be written again")
	}
	w.budget.spend(storedBytes(next.late), next.revision)
	next.stored, next.late = next.revision, nil
	w.flush.Stop()
	return nil
}

// isDiskFault goes by SQLite's text, since the kernel's reason can come with any of its error codes.
func isDiskFault(err error) bool {
	return strings.Contains(err.Error(), "disk") || strings.Contains(err.Error(), "readonly")
}

func (s *Store) publish(next view, changes []*server.Event) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.view = next
	for subscriber := range s.subscriptions {
		subscriber.offer(changes)
	}
}

// storedBytes is about what changes take in the table and its indexes.
func storedBytes(changes []*server.Event) (bytes int) {
	for _, change := range changes {
		bytes += rowBytes + len(change.KV.Value)
	}
	return bytes
}
