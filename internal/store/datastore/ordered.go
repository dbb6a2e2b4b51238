package datastore

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/k3s-io/kine/pkg/server"

	"knarr/internal/base/retry"
)

// ordered keeps lists and watches from passing over a write that is still being
// committed. PostgreSQL and MySQL number a row before its commit, so row 11 can
// show before row 10. A list or a new watch of kine's then stands at 11, and the
// apiserver's cache never gets 10. Only kine's poller waits for such rows.
type ordered struct {
	server.Backend

	mu sync.Mutex
	// settled is the poller's revision: no row up to it is yet to show.
	settled int64
	// advanced is closed and replaced when settled rises.
	advanced chan struct{}
}

func inOrder(backend server.Backend) *ordered {
	return &ordered{Backend: backend, advanced: make(chan struct{})}
}

func (o *ordered) Start(ctx context.Context) error {
	if err := o.Backend.Start(ctx); err != nil {
		return err
	}
	polled, err := o.followPoller(ctx)
	if err != nil {
		return err
	}
	go func() {
		for {
			for batch := range polled {
				o.settle(batch.CurrentRev)
			}
			// kine drops a watcher that falls behind.
			for polled = nil; polled == nil; polled, _ = o.followPoller(ctx) {
				if !retry.Pause(ctx, probeInterval) {
					return
				}
			}
		}
	}()
	return nil
}

// followPoller takes the rows from before its own start as settled, as the poller does.
func (o *ordered) followPoller(ctx context.Context) (<-chan server.EventBatch, error) {
	polled := o.Backend.Watch(ctx, 0).Eventc
	newest, err := o.newest(ctx)
	if err != nil {
		return nil, err
	}
	o.settle(newest)
	return polled, nil
}

// newest asks the database, which kine's CurrentRevision does not. That also wakes the poller.
func (o *ordered) newest(ctx context.Context) (int64, error) {
	revision, _, err := o.Get(ctx, server.HealthKey, 0, true)
	return revision, err
}

func (o *ordered) settle(revision int64) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if revision > o.settled {
		close(o.advanced)
		o.settled, o.advanced = revision, make(chan struct{})
	}
}

func (o *ordered) progress() (settled int64, advanced <-chan struct{}) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.settled, o.advanced
}

// await returns the newest revision, or the given one if that is older, once it is settled.
func (o *ordered) await(ctx context.Context, revision int64) (int64, error) {
	if settled, _ := o.progress(); revision > 0 && revision <= settled {
		return revision, nil
	}
	newest, err := o.newest(ctx)
	if err != nil {
		return 0, err
	}
	revision = min(newest, cmp.Or(revision, newest))
	for {
		settled, advanced := o.progress()
		if settled >= revision {
			return revision, nil
		}
		select {
		case <-advanced:
		case <-ctx.Done():
			return 0, ctx.Err()
		}
	}
}

func (o *ordered) List(
	ctx context.Context, key, end string, limit, revision int64, keysOnly bool,
) (int64, []*server.KeyValue, error) {
	return collect(o.ListStream(ctx, key, end, limit, revision, keysOnly))
}

func (o *ordered) ListStream(
	ctx context.Context, key, end string, limit, revision int64, keysOnly bool,
) server.ListResult {
	settled, err := o.await(ctx, revision)
	if err != nil {
		none, failure := make(chan *server.KeyValue), make(chan error, 1)
		close(none)
		failure <- err
		return server.ListResult{KVc: none, Errorc: failure}
	}
	// kine lists all keys only at revision 0.
	if revision != 0 || key == "" {
		return o.Backend.ListStream(ctx, key, end, limit, revision, keysOnly)
	}
	listed := o.Backend.ListStream(ctx, key, end, limit, settled, keysOnly)
	listed.CurrentRevision = settled
	return listed
}

// Watch reads its first batch again if that may have had gaps. The later ones are the poller's.
func (o *ordered) Watch(ctx context.Context, revision int64) server.WatchResult {
	settled, _ := o.progress()
	revision = cmp.Or(revision, settled+1)
	live := o.Backend.Watch(ctx, revision)
	if live.CompactRevision != 0 || live.CurrentRevision <= settled {
		return live
	}
	batches, failure := make(chan server.EventBatch), make(chan error, 1)
	go func() {
		defer close(batches)
		<-live.Eventc
		batch, err := o.replay(ctx, revision, live.CurrentRevision)
		for open := err == nil; open; batch, open = <-live.Eventc {
			select {
			case batches <- batch:
			case <-ctx.Done():
				return
			}
		}
		if err := cmp.Or(err, pending(live.Errorc)); err != nil {
			failure <- err
		}
	}()
	return server.WatchResult{CurrentRevision: live.CurrentRevision, Eventc: batches, Errorc: failure}
}

// replay returns the changes from one revision to another, both included, once all have shown.
func (o *ordered) replay(ctx context.Context, from, to int64) (server.EventBatch, error) {
	if _, err := o.await(ctx, to); err != nil {
		return server.EventBatch{}, err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	past := o.Backend.Watch(ctx, from)
	if past.CompactRevision != 0 {
		return server.EventBatch{}, server.ErrCompacted
	}
	events := slices.DeleteFunc((<-past.Eventc).Events, func(event *server.Event) bool {
		return event.KV.ModRevision > to
	})
	return server.EventBatch{Events: events, CurrentRev: to}, cmp.Or(pending(past.Errorc), ctx.Err())
}

func pending(failure <-chan error) error {
	select {
	case err := <-failure:
		return err
	default:
		return nil
	}
}
