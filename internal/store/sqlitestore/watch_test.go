package sqlitestore

import (
	"bytes"
	"errors"
	"fmt"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/k3s-io/kine/pkg/server"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"

	"knarr/internal/base/wakeup"
)

func watchClient(t *testing.T, store opened) *clientv3.Client {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	rpc := grpc.NewServer()
	pb.RegisterWatchServer(rpc, store.WatchServer(time.Minute))
	go func() { _ = rpc.Serve(listener) }()
	t.Cleanup(rpc.Stop)
	client, err := clientv3.New(clientv3.Config{Endpoints: []string{listener.Addr().String()}, Logger: zap.NewNop()})
	must(t, err)
	t.Cleanup(func() { client.Close() })
	return client
}

// Watches start in the past while writers go on, so each passes from the table through the late writes to the queue.
func TestWatchesMissNothingAndProgressNeverOvertakes(t *testing.T) {
	const writers, writes = 4, 300
	store := openNew(t)
	client, start := watchClient(t, store), store.now().revision+1
	var running sync.WaitGroup
	defer running.Wait()
	for writer := range writers {
		running.Go(func() {
			key := fmt.Sprintf("/registry/%s/%d", []string{"events", "pods"}[writer%2], writer)
			revision, err := store.Create(t.Context(), key, []byte("0"), 0)
			for i := 1; i < writes && err == nil; i++ {
				revision, _, _, err = store.Update(t.Context(), key, fmt.Append(nil, i), revision, 0)
			}
			if err != nil {
				t.Error(err)
			}
		})
	}
	for _, prefix := range []string{"/registry/events/", "/registry/pods/", "/registry/events/"} {
		counts, reached, seen := map[string]int{}, int64(0), 0
		for answer := range client.Watch(t.Context(), prefix, clientv3.WithPrefix(),
			clientv3.WithRev(start), clientv3.WithPrevKV()) {
			must(t, errors.Join(answer.Err(), client.RequestProgress(t.Context())))
			for _, event := range answer.Events {
				count := counts[string(event.Kv.Key)]
				if event.Kv.ModRevision <= reached || string(event.Kv.Value) != fmt.Sprint(count) ||
					event.IsCreate() != (count == 0) ||
					count > 0 && string(event.PrevKv.Value) != fmt.Sprint(count-1) {
					t.Fatalf("after revision %d and %d changes of its key came %v", reached, count, event)
				}
				counts[string(event.Kv.Key)], reached, seen = count+1, event.Kv.ModRevision, seen+1
			}
			if answer.Header.Revision < reached {
				t.Fatalf("revision %d is reported after %d", answer.Header.Revision, reached)
			}
			reached = answer.Header.Revision
			if seen == writers/2*writes {
				break
			}
		}
	}
}

func TestAWatchFromCompactedHistoryIsRefused(t *testing.T) {
	store := openNew(t)
	first := store.put(t, "/registry/pods/one", nil)
	_, err := store.Compact(t.Context(), store.put(t, "/registry/pods/one", nil))
	must(t, err)
	answer := <-watchClient(t, store).Watch(t.Context(), "/registry/pods/one", clientv3.WithRev(first))
	if !errors.Is(answer.Err(), rpctypes.ErrCompacted) {
		t.Errorf("the watch gives %v and %d events", answer.Err(), len(answer.Events))
	}
}

func TestASlowWatcherReadsTheTable(t *testing.T) {
	const size = 256 << 10
	const writes = 3 * maxQueuedBytes / size / 2
	store := openNew(t)
	subscriber, _ := store.subscribe("/registry/pods/one", "", 0, wakeup.New())
	for i := range writes {
		store.put(t, "/registry/pods/one", bytes.Repeat([]byte{byte(i)}, size))
	}
	if subscriber.bytes > maxQueuedBytes {
		t.Errorf("%d bytes wait in memory", subscriber.bytes)
	}
	seen := 0
	_, unsent := store.collect(subscriber)
	err := store.deliver(t.Context(), unsent[0], func(changes []*server.Event) error {
		for _, change := range changes {
			if int(change.KV.Value[0]) != seen {
				return fmt.Errorf("change %d came in place of %d", change.KV.Value[0], seen)
			}
			seen++
		}
		return nil
	})
	if must(t, err); seen != writes {
		t.Errorf("%d of %d changes came", seen, writes)
	}
}
