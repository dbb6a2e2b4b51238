package sqlitestore

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/k3s-io/kine/pkg/server"
)

// reading is what a read at one revision needs: the table at onDisk, changed by late.
type reading struct {
	current, onDisk int64
	late            []*server.Event
}

// read tries again if the current revision is compacted while it is being read.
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
		err := do(reading{now.revision, min(at, now.stored), now.lateBetween(key, end, 0, at)})
		if !errors.Is(err, server.ErrCompacted) || revision > 0 || s.now().stored == now.stored {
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
func (s *Store) Get(ctx context.Context, key string, revision int64, keysOnly bool) (current int64, kv *server.KeyValue, err error) {
	current, err = s.read(key, "", revision, func(r reading) (err error) {
		if len(r.late) == 0 {
			_, kv, err = s.disk.Get(ctx, key, r.onDisk, keysOnly)
		} else {
			kv = outcome(r.late[len(r.late)-1], keysOnly)
		}
		return err
	})
	return current, kv, err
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

// List returns keys in order. A limit of 0 is none.
func (s *Store) List(ctx context.Context, key, end string, limit, revision int64, keysOnly bool) (current int64, kvs []*server.KeyValue, err error) {
	current, err = s.read(key, end, revision, func(r reading) (err error) {
		kvs, err = s.list(ctx, r, key, end, limit, keysOnly)
		return err
	})
	return current, kvs, err
}

func (s *Store) list(ctx context.Context, r reading, key, end string, limit int64, keysOnly bool) ([]*server.KeyValue, error) {
	changed := map[string]*server.KeyValue{}
	for _, event := range r.late {
		changed[event.KV.Key] = outcome(event, keysOnly)
	}
	// Each change can take one key away.
	fetch := limit
	if limit > 0 {
		fetch += int64(len(changed))
	}
	_, kvs, err := s.disk.List(ctx, key, end, fetch, r.onDisk, keysOnly)
	if err != nil || len(changed) == 0 {
		return kvs, err
	}
	kvs = slices.DeleteFunc(kvs, func(kv *server.KeyValue) bool {
		_, outdated := changed[kv.Key]
		return outdated
	})
	maps.DeleteFunc(changed, func(_ string, kv *server.KeyValue) bool { return kv == nil })
	kvs = slices.AppendSeq(kvs, maps.Values(changed))
	slices.SortFunc(kvs, func(a, b *server.KeyValue) int { return strings.Compare(a.Key, b.Key) })
	if limit > 0 && int64(len(kvs)) > limit {
		kvs = kvs[:limit]
	}
	return kvs, nil
}

// ListStream is List for a result that need not fit in memory.
func (s *Store) ListStream(ctx context.Context, key, end string, limit, revision int64, keysOnly bool) (result server.ListResult) {
	var kvs []*server.KeyValue
	current, err := s.read(key, end, revision, func(r reading) (err error) {
		if len(r.late) > 0 {
			kvs, err = s.list(ctx, r, key, end, limit, keysOnly)
		} else if result = s.disk.ListStream(ctx, key, end, limit, r.onDisk, keysOnly); result.CurrentRevision == 0 {
			result, err = server.ListResult{}, <-result.Errorc
		}
		return err
	})
	if result.KVc == nil {
		all, failure := make(chan *server.KeyValue, len(kvs)), make(chan error, 1)
		for _, kv := range kvs {
			all <- kv
		}
		close(all)
		failure <- err
		result = server.ListResult{KVc: all, Errorc: failure}
	}
	result.CurrentRevision = current
	return result
}

// Count counts what List would return.
func (s *Store) Count(ctx context.Context, key, end string, revision int64) (current, count int64, err error) {
	current, err = s.read(key, end, revision, func(r reading) (err error) {
		_, count, err = s.disk.Count(ctx, key, end, r.onDisk)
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
