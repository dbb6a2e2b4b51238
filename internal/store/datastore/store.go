package datastore

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	kinetls "github.com/k3s-io/kine/pkg/tls"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"

	"knarr/internal/base/retry"
	"knarr/internal/host/datadir"
	"knarr/internal/store/sqlitestore"
	"knarr/pkg/daemons/config"
)

const (
	kineSocket     = "kine.sock"
	requestTimeout = 10 * time.Second
)

// Address is how a client reaches the store.
type Address struct {
	URLs                      []string
	CAFile, CertFile, KeyFile string
}

// AddressOf is valid while the server runs.
func AddressOf(control *config.Control) Address {
	switch given := control.Datastore; KindOf(control) {
	case EmbeddedEtcd:
		client := EtcdClientPair(control)
		return Address{[]string{EtcdClientURL}, control.Runtime.ETCDServerCA, client.Cert, client.Key}
	case ExternalEtcd:
		return Address{strings.Split(given.Endpoint, ","), given.CAFile, given.CertFile, given.KeyFile}
	default:
		return Address{URLs: []string{"unix://" + datadir.PrivateSocket(kineSocket)}}
	}
}

// Store is a client of the datastore.
type Store struct {
	Kind    Kind
	Client  *clientv3.Client
	control *config.Control
	// stopServing is nil unless this process runs kine.
	stopServing func()
	// sqlite is nil unless this process holds that database.
	sqlite *sqlitestore.Store
}

// Connect returns a client of a store that is being served.
func Connect(control *config.Control) (*Store, error) {
	address := AddressOf(control)
	files := kinetls.Config{CAFile: address.CAFile, CertFile: address.CertFile, KeyFile: address.KeyFile}
	trust, err := files.ClientConfig()
	if err != nil {
		return nil, retry.Permanent(fmt.Errorf("the datastore's TLS files: %w", err))
	}
	soon := backoff.DefaultConfig
	soon.BaseDelay, soon.MaxDelay = 100*time.Millisecond, time.Second
	client, err := clientv3.New(clientv3.Config{
		Endpoints: address.URLs, TLS: trust, Logger: zap.NewNop(),
		DialKeepAliveTime: 30 * time.Second, DialKeepAliveTimeout: requestTimeout,
		DialOptions: []grpc.DialOption{
			grpc.WithNoProxy(),
			grpc.WithConnectParams(grpc.ConnectParams{Backoff: soon, MinConnectTimeout: requestTimeout}),
		},
	})
	return Using(control, client), err
}

// Using wraps a client that the caller has made.
func Using(control *config.Control, client *clientv3.Client) *Store {
	return &Store{Kind: KindOf(control), Client: client, control: control}
}

// Serve starts kine if the store needs it, waiting for a database that is away.
func Serve(ctx context.Context, log *slog.Logger, control *config.Control) (*Store, error) {
	if KindOf(control).IsEtcd() {
		return Connect(control)
	}
	backend, stop, err := serveKine(ctx, log, control)
	if err != nil {
		return nil, err
	}
	store, err := Connect(control)
	if err != nil {
		stop()
		return nil, err
	}
	store.stopServing = stop
	store.sqlite, _ = backend.(*sqlitestore.Store)
	return store, nil
}

// Close also stops kine.
func (s *Store) Close() {
	s.Client.Close()
	if s.stopServing != nil {
		s.stopServing()
	}
}

// Get returns a key's value and revision, which is 0 if there is no such key.
func (s *Store) Get(ctx context.Context, key string) (value []byte, revision int64, err error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	found, err := s.Client.Get(ctx, key)
	if err != nil || len(found.Kvs) == 0 {
		return nil, 0, s.explain(err)
	}
	return found.Kvs[0].Value, found.Kvs[0].ModRevision, nil
}

// Swap writes a key only if it is still at this revision.
func (s *Store) Swap(ctx context.Context, key string, value []byte, revision int64) (swapped bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	// kine knows transactions by their shape.
	unchanged := clientv3.Compare(clientv3.ModRevision(key), "=", revision)
	txn := s.Client.Txn(ctx).If(unchanged).Then(clientv3.OpPut(key, string(value)))
	if revision != 0 {
		txn = txn.Else(clientv3.OpGet(key))
	}
	result, err := txn.Commit()
	return err == nil && result.Succeeded, s.explain(err)
}

// AwaitChange returns once a key may have changed since a revision.
func (s *Store) AwaitChange(ctx context.Context, key string, revision int64) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	// The key's own revision may have been compacted long ago.
	changes := s.Client.Watch(ctx, key, clientv3.WithCreatedNotify())
	for change := range changes {
		if len(change.Events) > 0 {
			return
		}
		if _, now, err := s.Get(ctx, key); err != nil || now != revision {
			break
		}
	}
	retry.Pause(ctx, time.Second)
}

func (s *Store) explain(err error) error {
	switch {
	case !errors.Is(err, context.DeadlineExceeded):
		return err
	case s.Kind == EmbeddedEtcd:
		return errors.New("etcd does not answer: it needs free disk space, " +
			"and more than half of the servers, reachable on port 2380")
	case s.Kind == ExternalEtcd:
		return fmt.Errorf("%s does not answer: check the way to it, its quorum and the TLS files",
			s.control.Datastore.Endpoint)
	}
	return fmt.Errorf("%s does not answer", s.Kind)
}
