package datastore

import (
	"context"

	"github.com/k3s-io/kine/pkg/server"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"google.golang.org/protobuf/proto"
)

// chunkBytes of keys and values make one message of a stream.
const chunkBytes = 512 << 10

// pagedStreams serves streamed lists that have a limit. kine's own leave the apiserver
// without a revision when the limit falls at the end of a message, and can
// name a later revision than that of their keys, so that a watch misses changes.
type pagedStreams struct {
	pb.KVServer
	backend server.Backend
}

func (p pagedStreams) RangeStream(request *pb.RangeRequest, stream pb.KV_RangeStreamServer) error {
	plain := &pb.RangeRequest{
		Key: request.Key, RangeEnd: request.RangeEnd,
		Limit: request.Limit, Revision: request.Revision, KeysOnly: request.KeysOnly,
	}
	if request.Limit <= 0 || len(request.RangeEnd) == 0 || !proto.Equal(request, plain) {
		return p.KVServer.RangeStream(request, stream)
	}
	ctx, cancel := context.WithCancel(stream.Context())
	defer cancel()
	key, end, revision := string(request.Key), string(request.RangeEnd), max(request.Revision, 0)
	if key == "\x00" && end == "\x00" {
		key, end = "", ""
	}
	// One more key shows whether there is another page.
	listed := p.backend.ListStream(ctx, key, end, request.Limit+1, revision, request.KeysOnly)
	chunk, size, count := &pb.RangeResponse{}, 0, int64(0)
	for kv := range listed.KVc {
		count++
		if count > request.Limit {
			continue
		}
		// A message goes only when another key follows, so the last one is never empty.
		if size >= chunkBytes {
			if err := stream.Send(&pb.RangeStreamResponse{RangeResponse: chunk}); err != nil {
				return err
			}
			chunk, size = &pb.RangeResponse{}, 0
		}
		size += len(kv.Key) + len(kv.Value)
		chunk.Kvs = append(chunk.Kvs, &mvccpb.KeyValue{
			Key: []byte(kv.Key), Value: kv.Value, Lease: kv.Lease,
			CreateRevision: kv.CreateRevision, ModRevision: kv.ModRevision,
		})
	}
	err := <-listed.Errorc
	chunk.Header = &pb.ResponseHeader{Revision: listed.CurrentRevision}
	chunk.Count, chunk.More = count, count > request.Limit
	if revision == 0 {
		revision = listed.CurrentRevision
	}
	if err == nil && chunk.More {
		_, chunk.Count, err = p.backend.Count(ctx, key, end, revision)
	}
	if err != nil {
		return err
	}
	return stream.Send(&pb.RangeStreamResponse{RangeResponse: chunk})
}

// collect makes a List of a ListStream. When the connection to the database breaks,
// kine's own List takes the rows that came until then for all.
func collect(listed server.ListResult) (current int64, kvs []*server.KeyValue, err error) {
	for kv := range listed.KVc {
		kvs = append(kvs, kv)
	}
	if err := <-listed.Errorc; err != nil {
		return listed.CurrentRevision, nil, err
	}
	return listed.CurrentRevision, kvs, nil
}
