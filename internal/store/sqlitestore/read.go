package sqlitestore

import (
	"context"

	"github.com/k3s-io/kine/pkg/server"
)

// reading is what a read at one revision needs: the table at onDisk, changed by late.
type reading struct {
	onDisk int64
	late   []*server.Event
}

// read calls do again if history that it needed was compacted meanwhile.
func (s *Store) read(key, end string, revision int64, do func(reading) error) (current int64, err error) {
	for {
		now := s.now()
		at := revision
		switch {
		case revision <= 0:
			at = now.revision
		case revision > now.revision:
			return now.revision, server.ErrFutureRev
		case revision < now.compacted:
			return now.revision, server.ErrCompacted
		}
		onDisk := min(at, now.stored)
		err := do(reading{onDisk, now.lateBetween(key, end, 0, at)})
		// Compaction marks its range before it deletes, so a check after the read is safe.
		if err != nil || s.now().compacted <= max(now.compacted, onDisk) {
			return now.revision, err
		}
	}
}

func (v view) lateBetween(key, end string, from, to int64) (events []*server.Event) {
	for _, event := range v.late {
		if event.KV.ModRevision >= from && event.KV.ModRevision <= to && event.InRange(key, end) {
			events = append(events, event)
		}
	}
	return events
}

// Get returns nil for a key that is absent.
func (s *Store) Get(
	ctx context.Context, key string, revision int64, keysOnly bool,
) (current int64, kv *server.KeyValue, err error) {
	current, err = s.read(key, "", revision, func(r reading) (err error) {
		if len(r.late) == 0 {
			kv, err = s.history.get(ctx, key, r.onDisk, keysOnly)
		} else {
			kv = outcome(r.late[len(r.late)-1], keysOnly)
		}
		return err
	})
	if err != nil {
		return current, nil, err
	}
	return current, kv, nil
}

// outcome is a copy of what an event leaves of its key, since kine changes what it is given.
func outcome(event *server.Event, keysOnly bool) *server.KeyValue {
	if event.Delete {
		return nil
	}
	kv := *event.KV
	if keysOnly {
		kv.Value = nil
	}
	return &kv
}

// openRange returns a cursor that later writes and compactions leave as it is.
func (s *Store) openRange(
	ctx context.Context, key, end string, revision int64, keysOnly bool,
) (current int64, keys *cursor, err error) {
	current, err = s.read(key, end, revision, func(r reading) (err error) {
		keys.close()
		keys, err = s.history.openCursor(ctx, r, key, end, keysOnly)
		return err
	})
	if err != nil {
		keys.close()
		return current, nil, err
	}
	return current, keys, nil
}

// List returns keys in order. A limit of 0 is none, and an empty key means all keys.
func (s *Store) List(
	ctx context.Context, key, end string, limit, revision int64, keysOnly bool,
) (current int64, kvs []*server.KeyValue, err error) {
	current, keys, err := s.openRange(ctx, key, end, revision, keysOnly)
	if err != nil {
		return current, nil, err
	}
	err = keys.drain(limit, func(kv *server.KeyValue) error {
		kvs = append(kvs, kv)
		return nil
	})
	return current, kvs, err
}

// ListStream is List for a result that need not fit in memory. The caller reads it all, or ends ctx.
func (s *Store) ListStream(
	ctx context.Context, key, end string, limit, revision int64, keysOnly bool,
) server.ListResult {
	kvs, failure := make(chan *server.KeyValue, 1), make(chan error, 1)
	current, keys, err := s.openRange(ctx, key, end, revision, keysOnly)
	go func() {
		defer close(kvs)
		if err != nil {
			failure <- err
			return
		}
		failure <- keys.drain(limit, func(kv *server.KeyValue) error {
			select {
			case kvs <- kv:
				return nil
			case <-ctx.Done():
				return ctx.Err()
			}
		})
	}()
	return server.ListResult{CurrentRevision: current, KVc: kvs, Errorc: failure}
}

// Count counts what List would return.
func (s *Store) Count(ctx context.Context, key, end string, revision int64) (current, count int64, err error) {
	current, err = s.read(key, end, revision, func(r reading) (err error) {
		count, err = s.history.count(ctx, key, end, r.onDisk)
		for _, event := range r.late {
			if event.Create {
				count++
			} else if event.Delete {
				count--
			}
		}
		return err
	})
	return current, count, err
}
