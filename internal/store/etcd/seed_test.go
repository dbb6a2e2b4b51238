package etcd

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"testing"

	bolt "go.etcd.io/bbolt"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/server/v3/storage/mvcc"
	"go.etcd.io/etcd/server/v3/storage/schema"
	"google.golang.org/protobuf/proto"

	"knarr/internal/store/datastore"
)

func TestASeedHasTheRecordsAfterTheDumpsRevision(t *testing.T) {
	path := filepath.Join(t.TempDir(), "seed.db")
	err := writeBackend(path, datastore.Dump{Revision: 100, Records: func(yield func(datastore.Record, error) bool) {
		_ = yield(datastore.Record{Key: "/a", Value: []byte("1")}, nil) &&
			yield(datastore.Record{Key: "/b", Value: []byte("2"), TTL: 60}, nil) &&
			yield(datastore.Record{Key: "/c", Value: []byte("3"), TTL: 60}, nil)
	}})
	if err != nil {
		t.Fatal(err)
	}
	db, err := bolt.Open(path, 0o600, &bolt.Options{ReadOnly: true})
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	var got []string
	err = db.View(func(tx *bolt.Tx) error {
		compacted := mvcc.BytesToRev(tx.Bucket(schema.Meta.Name()).Get(schema.FinishedCompactKeyName))
		leases := tx.Bucket(schema.Lease.Name()).Stats().KeyN
		got = []string{fmt.Sprintf("compacted at %d, %d lease", compacted.Main, leases)}
		return tx.Bucket(schema.Key.Name()).ForEach(func(_, value []byte) error {
			var kv mvccpb.KeyValue
			err := proto.Unmarshal(value, &kv)
			got = append(got, fmt.Sprintf("%s=%s at %d, lease %d", kv.Key, kv.Value, kv.ModRevision, kv.Lease))
			return err
		})
	})
	want := []string{
		"compacted at 103, 1 lease", "/a=1 at 101, lease 0", "/b=2 at 102, lease 60", "/c=3 at 103, lease 60",
	}
	if err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestADumpThatBreaksOffSeedsNothing(t *testing.T) {
	member, err := Seed(t.TempDir(), datastore.Dump{Records: func(yield func(datastore.Record, error) bool) {
		_ = yield(datastore.Record{Key: "/a"}, nil) && yield(datastore.Record{}, io.ErrUnexpectedEOF)
	}})
	if member != "" || !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("got %q, %v", member, err)
	}
}
