package sqlitestore

import (
	"cmp"
	"context"

	"github.com/k3s-io/kine/pkg/server"

	"knarr/internal/base/wakeup"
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
	// That revision counts as compacted, but it held nothing, and nobody has seen the one before it.
	if start == s.first {
		start++
	}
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
		s.queue, s.bytes = append(s.queue, change), s.bytes+storedBytes(changes[i:i+1])+len(change.PrevKV.Value)
		if s.bytes > maxQueuedBytes {
			s.backlog = backlog{from: cmp.Or(s.from, s.queue[0].KV.ModRevision), to: change.KV.ModRevision}
		}
		s.changed.Raise()
	}
}

// delivery is a subscriber's backlog at one moment.
type delivery struct {
	backlog
	key, end string
	now      view
}

// collect empties several backlogs at one revision, which it returns.
func (s *Store) collect(subscribers ...*subscription) (current int64, unsent []delivery) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, subscriber := range subscribers {
		unsent = append(unsent, delivery{subscriber.backlog, subscriber.key, subscriber.end, s.view})
		subscriber.backlog = backlog{}
	}
	return s.revision, unsent
}

// deliver passes on the changes in order.
func (s *Store) deliver(ctx context.Context, unsent delivery, send func([]*server.Event) error) error {
	if unsent.from != 0 {
		for from := unsent.from; ; {
			changes, err := s.history.page(ctx, unsent.key, unsent.end, from, min(unsent.to, unsent.now.stored))
			// Compaction marks its range before it deletes, so a check after the read is safe.
			if from <= s.now().compacted {
				return server.ErrCompacted
			}
			if err != nil {
				return err
			}
			if len(changes) == 0 {
				break
			}
			from = changes[len(changes)-1].KV.ModRevision + 1
			if err := send(changes); err != nil {
				return err
			}
		}
		unsent.queue = append(unsent.now.lateBetween(unsent.key, unsent.end, unsent.from, unsent.to), unsent.queue...)
	}
	if len(unsent.queue) == 0 {
		return nil
	}
	return send(unsent.queue)
}

// Watch follows every key. When its events end, Errorc says why.
func (s *Store) Watch(ctx context.Context, revision int64) server.WatchResult {
	changed, batches, failure := wakeup.New(), make(chan server.EventBatch), make(chan error, 1)
	subscriber, current := s.subscribe("", "", revision, changed)
	send := func(changes []*server.Event) error {
		select {
		case batches <- server.EventBatch{Events: changes, CurrentRev: changes[len(changes)-1].KV.ModRevision}:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	go func() {
		defer close(batches)
		defer s.unsubscribe(subscriber)
		var err error
		for err == nil && changed.Await(ctx) {
			_, unsent := s.collect(subscriber)
			err = s.deliver(ctx, unsent[0], send)
		}
		failure <- cmp.Or(err, ctx.Err())
	}()
	return server.WatchResult{CurrentRevision: current, Eventc: batches, Errorc: failure}
}
