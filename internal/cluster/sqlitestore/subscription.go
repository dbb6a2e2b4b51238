package sqlitestore

import (
	"cmp"
	"context"
	"errors"

	"github.com/k3s-io/kine/pkg/server"

	"knarr/internal/wakeup"
)

// maxQueuedBytes wait for a slow watcher. Beyond that, it reads the table instead.
const maxQueuedBytes = 4 << 20

// subscription collects the changes to a range of keys. The store's mutex guards it.
type subscription struct {
	key, end string
	start    int64
	changed  wakeup.Signal
	backlog
}

// backlog is what a watcher has yet to get: past revisions, and then the queue.
type backlog struct {
	from, to int64
	queue    []*server.Event
	bytes    int
}

// subscribe starts at a revision, or after the current one for 0, which it returns.
func (s *Store) subscribe(key, end string, start int64, changed wakeup.Signal) (*subscription, int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	subscriber := &subscription{key: key, end: end, start: cmp.Or(start, s.revision+1), changed: changed}
	if subscriber.start <= s.revision {
		subscriber.from, subscriber.to = start, s.revision
		changed.Raise()
	}
	s.subscriptions[subscriber] = struct{}{}
	return subscriber, s.revision
}

func (s *Store) unsubscribe(subscriber *subscription) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.subscriptions, subscriber)
}

func (s *subscription) offer(changes []*server.Event) {
	for i, change := range changes {
		if change.KV.ModRevision < s.start || !change.InRange(s.key, s.end) {
			continue
		}
		s.queue, s.bytes = append(s.queue, change), s.bytes+weight(changes[i:i+1])+len(change.PrevKV.Value)
		if s.bytes > maxQueuedBytes {
			s.backlog = backlog{from: cmp.Or(s.from, s.queue[0].KV.ModRevision), to: change.KV.ModRevision}
		}
		s.changed.Raise()
	}
}

// drain passes on a subscriber's changes, in order, and returns the revision that it is then current to.
func (s *Store) drain(ctx context.Context, subscriber *subscription, send func([]*server.Event) error) (int64, error) {
	s.mu.Lock()
	now, owed := s.view, subscriber.backlog
	subscriber.backlog = backlog{}
	s.mu.Unlock()

	if owed.from != 0 {
		for from, more := owed.from, true; more; {
			changes, err := s.history.page(ctx, subscriber.key, subscriber.end, from, min(owed.to, now.stored))
			// Asked afterwards, since compaction says so before it starts.
			if from <= s.now().compacted {
				return 0, server.ErrCompacted
			}
			if more = len(changes) > 0; more && err == nil {
				from, err = changes[len(changes)-1].KV.ModRevision+1, send(changes)
			}
			if err != nil {
				return 0, err
			}
		}
		owed.queue = append(now.lateBetween(subscriber.key, subscriber.end, owed.from, owed.to), owed.queue...)
	}
	if len(owed.queue) == 0 {
		return now.revision, nil
	}
	return now.revision, send(owed.queue)
}

// Watch follows every key, for kine's expiry, which gives up at any error. It
// skips what has been compacted: such keys expire after the next start.
func (s *Store) Watch(ctx context.Context, revision int64) server.WatchResult {
	changed, batches := wakeup.New(), make(chan server.EventBatch)
	subscriber, current := s.subscribe("", "", revision, changed)
	go func() {
		defer close(batches)
		defer s.unsubscribe(subscriber)
		for changed.Await(ctx) {
			_, err := s.drain(ctx, subscriber, func(changes []*server.Event) error {
				select {
				case batches <- server.EventBatch{Events: changes, CurrentRev: changes[len(changes)-1].KV.ModRevision}:
					return nil
				case <-ctx.Done():
					return ctx.Err()
				}
			})
			if err != nil && !errors.Is(err, context.Canceled) {
				s.log.Warn("some Events will not expire until knarr restarts: " + err.Error())
			}
		}
	}()
	return server.WatchResult{CurrentRevision: current, Eventc: batches}
}
