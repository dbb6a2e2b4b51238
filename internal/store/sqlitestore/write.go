package sqlitestore

import (
	"context"
	"errors"

	"github.com/k3s-io/kine/pkg/server"
)

var errClosed = errors.New("the datastore is closing")

type operation int

const (
	create operation = iota
	update
	remove
	// housekeeping runs on its own, with all late writes on the disk.
	housekeeping
)

// request is a job for the writer, which fills in the rest before it closes done.
type request struct {
	operation operation
	key       string
	value     []byte
	// expected is the key's revision that an update or a removal is meant for.
	expected, lease int64
	task            func(*writer) error

	done     chan struct{}
	revision int64
	// kv is what the key holds now, or held before its removal.
	kv      *server.KeyValue
	applied bool
	err     error
}

func (s *Store) submit(ctx context.Context, r request) request {
	r.done = make(chan struct{})
	select {
	case s.requests <- &r:
		<-r.done
		return r
	case <-ctx.Done():
		return request{err: ctx.Err()}
	case <-s.stopped:
		return request{err: errClosed}
	}
}

// Create fails with ErrKeyExists if the key is there.
func (s *Store) Create(ctx context.Context, key string, value []byte, lease int64) (int64, error) {
	r := s.submit(ctx, request{operation: create, key: key, value: value, lease: lease})
	if r.err == nil && !r.applied {
		return r.revision, server.ErrKeyExists
	}
	return r.revision, r.err
}

// Update writes only if the key is still at the revision.
func (s *Store) Update(
	ctx context.Context, key string, value []byte, revision, lease int64,
) (int64, *server.KeyValue, bool, error) {
	r := s.submit(ctx, request{operation: update, key: key, value: value, expected: revision, lease: lease})
	return r.revision, r.kv, r.applied, r.err
}

// Delete removes the key if it is still at the revision, or at any for 0.
func (s *Store) Delete(ctx context.Context, key string, revision int64) (int64, *server.KeyValue, bool, error) {
	r := s.submit(ctx, request{operation: remove, key: key, expected: revision})
	return r.revision, r.kv, r.applied, r.err
}

// decide returns the change that the request makes after the key's last one, or nil.
func (r *request) decide(last *server.Event, revision int64) *server.Event {
	if last != nil {
		r.kv = outcome(last, false)
	}
	held := r.kv
	written := &server.KeyValue{Key: r.key, Value: r.value, Lease: r.lease, ModRevision: revision}
	change := &server.Event{KV: written, PrevKV: held}
	switch {
	case r.operation == create && held == nil:
		change.Create, change.KV.CreateRevision = true, revision
		// As in kine, a row names the one before it, even a removal's.
		change.PrevKV = &server.KeyValue{}
		if last != nil {
			change.PrevKV.ModRevision = last.KV.ModRevision
		}
	case r.operation == create || held == nil:
		return nil
	case held.ModRevision == r.expected || r.operation == remove && r.expected == 0:
		change.Delete, change.KV.CreateRevision = r.operation == remove, held.CreateRevision
	default:
		return nil
	}
	r.applied, r.kv = true, new(*change.KV)
	return change
}
