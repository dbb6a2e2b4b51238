package sqlitestore

import (
	"context"
	"errors"
	"time"

	"github.com/k3s-io/kine/pkg/server"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"knarr/internal/base/wakeup"
)

// kine keeps the apiserver's record of compaction under another name than its own.
const compactionKey, storedCompactionKey = "compact_rev_key", "compact_rev_key_apiserver"

// WatchServer serves etcd's watches. kine's own wakes every watch for every write.
func (s *Store) WatchServer(progressInterval time.Duration) pb.WatchServer {
	return watchServer{store: s, progressInterval: progressInterval}
}

type watchServer struct {
	pb.UnimplementedWatchServer
	store            *Store
	progressInterval time.Duration
}

// watchStream is one client's watches. One goroutine does all its sending, so
// that no report of progress overtakes a change.
type watchStream struct {
	pb.Watch_WatchServer
	store   *Store
	changed wakeup.Signal
	watches map[int64]*watch
	lastID  int64
}

type watch struct {
	*subscription
	wantsProgress bool
}

func (w watchServer) Watch(client pb.Watch_WatchServer) error {
	ctx, cancel := context.WithCancelCause(client.Context())
	defer cancel(nil)
	stream := &watchStream{Watch_WatchServer: client, store: w.store, changed: wakeup.New(), watches: map[int64]*watch{}}
	defer func() {
		for _, open := range stream.watches {
			w.store.unsubscribe(open.subscription)
		}
	}()
	requests := make(chan *pb.WatchRequest)
	go func() { cancel(receive(ctx, client, requests)) }()
	tick := time.NewTicker(w.progressInterval)
	defer tick.Stop()
	for {
		var err error
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case request := <-requests:
			err = stream.handle(request)
		case <-stream.changed:
			_, err = stream.catchUp(false)
		case <-tick.C:
			_, err = stream.catchUp(true)
		}
		if err != nil {
			return err
		}
	}
}

func receive(ctx context.Context, client pb.Watch_WatchServer, requests chan<- *pb.WatchRequest) error {
	for {
		request, err := client.Recv()
		if err != nil {
			return err
		}
		select {
		case requests <- request:
		case <-ctx.Done():
			return nil
		}
	}
}

func (s *watchStream) handle(request *pb.WatchRequest) error {
	switch {
	case request.GetCreateRequest() != nil:
		return s.create(request.GetCreateRequest())
	case request.GetCancelRequest() != nil:
		return s.cancel(request.GetCancelRequest().WatchId, 0)
	}
	current, err := s.catchUp(false)
	if err != nil {
		return err
	}
	return s.Send(response(clientv3.InvalidWatchID, current))
}

func (s *watchStream) create(request *pb.WatchCreateRequest) error {
	if request.WatchId != clientv3.AutoWatchID || request.StartRevision < 0 || len(request.Filters) > 0 {
		refusal := response(clientv3.InvalidWatchID, s.store.now().revision)
		refusal.Created, refusal.Canceled, refusal.CancelReason = true, true, server.ErrInvalidWatch.Error()
		return s.Send(refusal)
	}
	key, end := watchedRange(request.Key, request.RangeEnd)
	subscriber, current := s.store.subscribe(key, end, request.StartRevision, s.changed)
	s.lastID++
	s.watches[s.lastID] = &watch{subscriber, request.ProgressNotify}
	created := response(s.lastID, current)
	created.Created = true
	return s.Send(created)
}

// watchedRange turns etcd's range into kine's.
func watchedRange(key, end []byte) (string, string) {
	switch {
	case string(key) == compactionKey:
		return storedCompactionKey, string(end)
	case string(key) == "\x00" && string(end) == "\x00":
		return "", ""
	}
	return string(key), string(end)
}

func (s *watchStream) cancel(id, compacted int64) error {
	open, known := s.watches[id]
	if !known {
		return nil
	}
	s.store.unsubscribe(open.subscription)
	delete(s.watches, id)
	canceled := response(id, s.store.now().revision)
	canceled.Canceled, canceled.CompactRevision = true, compacted
	return s.Send(canceled)
}

// catchUp returns the revision that every watch has then reached, and none has passed.
func (s *watchStream) catchUp(reportProgress bool) (int64, error) {
	var ids []int64
	var subscribers []*subscription
	for id, open := range s.watches {
		ids, subscribers = append(ids, id), append(subscribers, open.subscription)
	}
	current, unsent := s.store.collect(subscribers...)
	for i, id := range ids {
		open := s.watches[id]
		err := s.store.deliver(s.Context(), unsent[i], func(changes []*server.Event) error {
			batch := response(id, changes[len(changes)-1].KV.ModRevision)
			batch.Events = etcdEvents(changes)
			return s.Send(batch)
		})
		if errors.Is(err, server.ErrCompacted) {
			err = s.cancel(id, s.store.now().compacted)
		} else if err == nil && reportProgress && open.wantsProgress && current+1 >= open.start {
			err = s.Send(response(id, current))
		}
		if err != nil {
			return 0, err
		}
	}
	return current, nil
}

func response(id, revision int64) *pb.WatchResponse {
	return &pb.WatchResponse{Header: &pb.ResponseHeader{Revision: revision}, WatchId: id}
}

func etcdEvents(changes []*server.Event) []*mvccpb.Event {
	events := make([]*mvccpb.Event, len(changes))
	for i, change := range changes {
		events[i] = &mvccpb.Event{Kv: etcdValue(change.KV)}
		if !change.Create {
			events[i].PrevKv = etcdValue(change.PrevKV)
		}
		if change.Delete {
			events[i].Type = mvccpb.DELETE
		}
	}
	return events
}

func etcdValue(kv *server.KeyValue) *mvccpb.KeyValue {
	value := &mvccpb.KeyValue{
		Key: []byte(kv.Key), Value: kv.Value, Lease: kv.Lease,
		CreateRevision: kv.CreateRevision, ModRevision: kv.ModRevision,
	}
	if kv.Key == storedCompactionKey {
		value.Key = []byte(compactionKey)
		value.Version, value.Value = server.DecodeVersion(kv.Value)
	}
	return value
}
