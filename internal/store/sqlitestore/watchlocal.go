package sqlitestore

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/k3s-io/kine/pkg/server"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"knarr/internal/base/wakeup"
)

// Watcher serves watches within the process, with one goroutine for each.
func (s *Store) Watcher(progressInterval time.Duration) clientv3.Watcher {
	return &localWatcher{store: s, progressInterval: progressInterval, watches: map[*localWatch]struct{}{}}
}

type localWatcher struct {
	store            *Store
	progressInterval time.Duration

	mu      sync.Mutex
	watches map[*localWatch]struct{}
	closed  bool
}

type localWatch struct {
	*subscription
	cancel    context.CancelFunc
	responses chan clientv3.WatchResponse
	// asked is set from a request for progress until its answer.
	asked atomic.Bool
}

func (c *localWatcher) Watch(ctx context.Context, key string, options ...clientv3.OpOption) clientv3.WatchChan {
	request := clientv3.OpWatch(key, options...)
	ctx, cancel := context.WithCancel(ctx)
	open := &localWatch{cancel: cancel, responses: make(chan clientv3.WatchResponse)}
	key, end := watchedRange(request.KeyBytes(), request.RangeBytes())
	open.subscription, _ = c.store.subscribe(key, end, request.Rev(), wakeup.New())
	c.mu.Lock()
	defer c.mu.Unlock()
	c.watches[open] = struct{}{}
	if c.closed {
		cancel()
	}
	go func() {
		defer c.end(open)
		err := c.serve(ctx, open, request)
		last := clientv3.WatchResponse{Canceled: true, CancelReason: err.Error()}
		if errors.Is(err, server.ErrCompacted) {
			last.CompactRevision = c.store.now().compacted
		}
		// It fails only if nobody listens any more.
		_ = open.send(ctx, c.store.now().revision, last)
	}()
	return open.responses
}

// serve returns why the watch has ended.
func (c *localWatcher) serve(ctx context.Context, open *localWatch, request clientv3.Op) error {
	if request.Rev() < 0 || request.IsFilterPut() || request.IsFilterDelete() || request.IsCreatedNotify() {
		return server.ErrInvalidWatch
	}
	tick := time.NewTicker(c.progressInterval)
	defer tick.Stop()
	if !request.IsProgressNotify() {
		tick.Stop()
	}
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-tick.C:
			open.asked.Store(true)
		case <-open.changed:
		}
		if err := c.catchUp(ctx, open); err != nil {
			return err
		}
	}
}

func (c *localWatcher) catchUp(ctx context.Context, open *localWatch) error {
	// This comes first, so that the answer is no older than the request.
	asked := open.asked.Swap(false)
	current, unsent := c.store.collect(open.subscription)
	err := c.store.deliver(ctx, unsent[0], func(changes []*server.Event) error {
		return open.send(ctx, changes[len(changes)-1].KV.ModRevision, clientv3.WatchResponse{Events: etcdEvents(changes)})
	})
	if err != nil || !asked || current+1 < open.start {
		return err
	}
	return open.send(ctx, current, clientv3.WatchResponse{})
}

func (w *localWatch) send(ctx context.Context, revision int64, response clientv3.WatchResponse) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	response.Header = &pb.ResponseHeader{Revision: revision}
	select {
	case w.responses <- response:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (c *localWatcher) end(open *localWatch) {
	open.cancel()
	c.store.unsubscribe(open.subscription)
	close(open.responses)
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.watches, open)
}

func (c *localWatcher) RequestProgress(context.Context) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	for open := range c.watches {
		open.asked.Store(true)
		open.changed.Raise()
	}
	return nil
}

func (c *localWatcher) Close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closed = true
	for open := range c.watches {
		open.cancel()
	}
	return nil
}
