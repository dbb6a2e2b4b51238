package sqlitestore

import (
	"context"
	"errors"
	"time"

	"github.com/k3s-io/kine/pkg/server"

	"knarr/internal/base/retry"
)

const (
	// sweepInterval is the least time between two sweeps, each of which looks at every key with a TTL.
	sweepInterval = 250 * time.Millisecond
	// sweepRetry follows a removal that failed, as on a full disk.
	sweepRetry = 5 * time.Second
)

// expiry removes keys whose TTL has passed. As in etcd, a TTL starts anew when the
// store does. kine's expiry stops for good at a compaction that overtakes it, and
// on a full disk it logs each due key four times a second.
type expiry struct {
	store  *Store
	leases map[string]lease
	// due is when sweep fires, or zero if it will not.
	due   time.Time
	sweep *time.Timer
}

// lease says when one revision of a key ends.
type lease struct {
	revision int64
	ends     time.Time
}

func (s *Store) expireKeys(ctx context.Context) {
	e := &expiry{store: s, leases: map[string]lease{}, sweep: time.NewTimer(0)}
	defer e.sweep.Stop()
	// It fails only when ctx ends.
	_ = retry.Until(ctx, s.log, "the datastore, to expire Events", func() error {
		for {
			if err := e.follow(ctx); !errors.Is(err, server.ErrCompacted) {
				return err
			}
		}
	})
}

// follow learns of the keys that are there, and then of each change, until it fails.
func (e *expiry) follow(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	revision, keys, err := e.store.openRange(ctx, "", "", 0, true)
	if err != nil {
		return err
	}
	err = keys.drain(0, func(kv *server.KeyValue) error {
		e.note(kv)
		return nil
	})
	if err != nil {
		return err
	}
	changes := e.store.Watch(ctx, revision+1)
	for {
		select {
		case batch, open := <-changes.Eventc:
			if !open {
				return <-changes.Errorc
			}
			for _, change := range batch.Events {
				if change.Delete {
					delete(e.leases, change.KV.Key)
				} else {
					e.note(change.KV)
				}
			}
		case <-e.sweep.C:
			e.removeEnded(ctx)
		}
	}
}

func (e *expiry) note(kv *server.KeyValue) {
	switch {
	case kv.Lease <= 0:
		delete(e.leases, kv.Key)
	case e.leases[kv.Key].revision != kv.ModRevision:
		// kine's lease ID is its TTL in seconds.
		ends := time.Now().Add(time.Duration(kv.Lease) * time.Second)
		e.leases[kv.Key] = lease{kv.ModRevision, ends}
		e.sweepBy(ends)
	}
}

func (e *expiry) sweepBy(when time.Time) {
	if e.due.IsZero() || when.Before(e.due) {
		e.due = when
		e.sweep.Reset(max(time.Until(when), sweepInterval))
	}
}

// removeEnded names each key's revision, and so spares one that has just been renewed.
func (e *expiry) removeEnded(ctx context.Context) {
	now := time.Now()
	e.due = time.Time{}
	for key, held := range e.leases {
		if held.ends.After(now) {
			e.sweepBy(held.ends)
			continue
		}
		if _, _, _, err := e.store.Delete(ctx, key, held.revision); err != nil {
			// The writer has logged why.
			e.due = time.Time{}
			e.sweepBy(time.Now().Add(sweepRetry))
			return
		}
		delete(e.leases, key)
	}
}

// forgetAPIServers removes the addresses that earlier runs have left. Only one
// apiserver uses this store, and it would list them in the kubernetes Service.
func (s *Store) forgetAPIServers(ctx context.Context) error {
	for _, resource := range []string{"masterleases", "peerserverleases"} {
		_, stale, err := s.List(ctx, s.apiPrefix+resource+"/", s.apiPrefix+resource+"0", 0, 0, true)
		if err != nil {
			return err
		}
		for _, kv := range stale {
			if _, _, _, err := s.Delete(ctx, kv.Key, kv.ModRevision); err != nil {
				return err
			}
		}
	}
	return nil
}
