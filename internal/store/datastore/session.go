package datastore

import (
	"context"
	"io"
	"time"

	"github.com/k3s-io/kine/pkg/server"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/proxy/grpcproxy/adapter"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"knarr/internal/store/sqlitestore"
)

// Address is where the store's client connects.
func (s *Store) Address() Address { return AddressOf(s.control) }

// Session returns a client for keys, leases and watches that has no connection of its own if it can.
// Its watches are apart from those of other sessions, since a request for progress concerns them all.
func (s *Store) Session() (*clientv3.Client, error) {
	if s.sqlite != nil {
		return DirectSession(s.sqlite, sqliteProgress), nil
	}
	// An external etcd, or a proxy before it, may allow a connection fewer streams than there are resources.
	if s.Kind == ExternalEtcd {
		own, err := Connect(s.control)
		if err != nil {
			return nil, err
		}
		return own.Client, nil
	}
	session := clientv3.NewCtxClient(context.Background())
	session.KV, session.Lease, session.Watcher = s.Client.KV, clientv3.NewLease(s.Client), clientv3.NewWatcher(s.Client)
	return session, nil
}

// DirectSession calls the store as the socket's server does, but without gRPC.
func DirectSession(store *sqlitestore.Store, progressInterval time.Duration) *clientv3.Client {
	bridge := server.New(store, "unix", progressInterval, emulatedEtcd)
	keys := pagedStreams{bridge, store}
	session := clientv3.NewCtxClient(context.Background())
	session.KV = clientv3.NewKVFromKVClient(directKeys{adapter.KvServerToKvClient(keys), keys}, nil)
	session.Lease = clientv3.NewLeaseFromLeaseClient(adapter.LeaseServerToLeaseClient(bridge), nil, requestTimeout)
	session.Watcher = store.Watcher(progressInterval)
	return session
}

// directKeys adds what gRPC does, and etcd's adapter does not.
type directKeys struct {
	pb.KVClient
	server pb.KVServer
}

func (d directKeys) Txn(ctx context.Context, request *pb.TxnRequest, _ ...grpc.CallOption) (*pb.TxnResponse, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if proto.Size(request) > maxRequestBytes {
		return nil, rpctypes.ErrGRPCRequestTooLarge
	}
	return d.server.Txn(ctx, request)
}

func (d directKeys) RangeStream(
	ctx context.Context, request *pb.RangeRequest, _ ...grpc.CallOption,
) (pb.KV_RangeStreamClient, error) {
	pipe := &rangePipe{ctx: ctx, chunks: make(chan *pb.RangeStreamResponse)}
	go func() {
		defer close(pipe.chunks)
		pipe.err = d.server.RangeStream(request, rangeSender{rangePipe: pipe})
	}()
	return rangeReceiver{rangePipe: pipe}, nil
}

// rangePipe carries a streamed list. Its ends have only those of gRPC's methods that are called.
type rangePipe struct {
	ctx    context.Context
	chunks chan *pb.RangeStreamResponse
	// err is set before chunks is closed.
	err error
}

type rangeSender struct {
	grpc.ServerStream
	*rangePipe
}

func (s rangeSender) Context() context.Context { return s.ctx }

func (s rangeSender) Send(chunk *pb.RangeStreamResponse) error {
	select {
	case s.chunks <- chunk:
		return nil
	case <-s.ctx.Done():
		return s.ctx.Err()
	}
}

type rangeReceiver struct {
	grpc.ClientStream
	*rangePipe
}

func (r rangeReceiver) Recv() (*pb.RangeStreamResponse, error) {
	if chunk, open := <-r.chunks; open {
		return chunk, nil
	}
	if r.err != nil {
		return nil, r.err
	}
	return nil, io.EOF
}
