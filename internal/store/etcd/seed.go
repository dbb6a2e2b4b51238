package etcd

import (
	"crypto/rand"
	"encoding/binary"
	"errors"
	"os"
	"path/filepath"

	bolt "go.etcd.io/bbolt"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/etcdutl/v3/snapshot"
	"go.etcd.io/etcd/server/v3/lease/leasepb"
	"go.etcd.io/etcd/server/v3/storage/mvcc"
	"go.etcd.io/etcd/server/v3/storage/schema"
	"go.uber.org/zap"
	"google.golang.org/protobuf/proto"

	"knarr/internal/store/datastore"
)

// seedBatchBytes bounds the memory of one transaction.
const seedBatchBytes = 16 << 20

// Seed writes dir/member for a new cluster of one that holds the dump, at
// revisions after the dump's. The member takes its name and address when it starts.
func Seed(dir string, dump datastore.Dump) (member string, err error) {
	if err := errors.Join(os.RemoveAll(dir), os.MkdirAll(dir, 0o700)); err != nil {
		return "", err
	}
	database := filepath.Join(dir, "seed.db")
	defer os.Remove(database)
	if err := writeBackend(database, dump); err != nil {
		return "", err
	}
	// A new cluster ID keeps members of the old cluster out.
	const nowhere = "https://127.0.0.1:2380"
	err = snapshot.NewV3(zap.NewNop()).Restore(snapshot.RestoreConfig{
		SnapshotPath: database, SkipHashCheck: true, OutputDataDir: filepath.Join(dir, "data"),
		Name: "seed", PeerURLs: []string{nowhere}, InitialCluster: "seed=" + nowhere, InitialClusterToken: rand.Text(),
	})
	return filepath.Join(dir, "data", "member"), err
}

func writeBackend(path string, dump datastore.Dump) error {
	db, err := bolt.Open(path, 0o600, &bolt.Options{NoSync: true})
	if err != nil {
		return err
	}
	defer db.Close()
	w := backendWriter{db: db, revision: max(dump.Revision, 1)}
	for record, err := range dump.Records {
		if err == nil {
			err = w.add(record)
		}
		if err != nil {
			return err
		}
	}
	// With all before it compacted, a watch from then starts over and misses nothing.
	last := w.revisionKey()
	w.pending = append(w.pending,
		entry{schema.Meta.Name(), schema.ScheduledCompactKeyName, last},
		entry{schema.Meta.Name(), schema.FinishedCompactKeyName, last})
	return w.flush()
}

type entry struct{ bucket, key, value []byte }

type backendWriter struct {
	db       *bolt.DB
	revision int64
	pending  []entry
	size     int
}

func (w *backendWriter) revisionKey() []byte {
	return mvcc.RevToBytes(mvcc.Revision{Main: w.revision}, mvcc.NewRevBytes())
}

// add gives all keys with one TTL one lease, whose ID is that number.
func (w *backendWriter) add(record datastore.Record) error {
	w.revision++
	value, err := proto.Marshal(&mvccpb.KeyValue{
		Key: []byte(record.Key), Value: record.Value,
		CreateRevision: w.revision, ModRevision: w.revision, Version: 1, Lease: record.TTL,
	})
	if err != nil {
		return err
	}
	w.pending = append(w.pending, entry{schema.Key.Name(), w.revisionKey(), value})
	if record.TTL != 0 {
		lease, err := proto.Marshal(&leasepb.Lease{ID: record.TTL, TTL: record.TTL})
		if err != nil {
			return err
		}
		id := binary.BigEndian.AppendUint64(nil, uint64(record.TTL))
		w.pending = append(w.pending, entry{schema.Lease.Name(), id, lease})
	}
	w.size += len(value)
	if w.size < seedBatchBytes {
		return nil
	}
	return w.flush()
}

func (w *backendWriter) flush() error {
	defer func() { w.pending, w.size = nil, 0 }()
	return w.db.Update(func(tx *bolt.Tx) error {
		for _, bucket := range schema.AllBuckets {
			if _, err := tx.CreateBucketIfNotExists(bucket.Name()); err != nil {
				return err
			}
		}
		for _, e := range w.pending {
			if err := tx.Bucket(e.bucket).Put(e.key, e.value); err != nil {
				return err
			}
		}
		return nil
	})
}
