package datastore

import (
	"context"
	"log/slog"
	"net"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/k3s-io/kine/pkg/drivers"
	"github.com/k3s-io/kine/pkg/drivers/sqlite"
	"github.com/k3s-io/kine/pkg/server"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/kubernetes"
	"go.uber.org/zap"

	"knarr/internal/store/sqlitestore"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func openBackend(
	t *testing.T, open func(ctx context.Context, workers *sync.WaitGroup, path string) (server.Backend, error),
) server.Backend {
	t.Helper()
	path := filepath.Join(t.TempDir(), "state.db")
	var workers sync.WaitGroup
	t.Cleanup(workers.Wait)
	backend, err := open(t.Context(), &workers, path)
	must(t, err)
	return backend
}

func ownBackend(t *testing.T) server.Backend {
	backend := ownBackendWithoutExpiry(t)
	must(t, backend.Start(t.Context()))
	return backend
}

func ownBackendWithoutExpiry(t *testing.T) server.Backend {
	return openBackend(t, func(ctx context.Context, workers *sync.WaitGroup, path string) (server.Backend, error) {
		return sqlitestore.Open(ctx, slog.New(slog.DiscardHandler), workers, path, "/registry/")
	})
}

func kineSettings(path string) *drivers.Config {
	return &drivers.Config{
		DataSourceName: sqlitestore.DSN(path, "_journal_mode=WAL&_synchronous=OFF&_txlock=immediate&_busy_timeout=30000"),
		CompactTimeout: time.Minute, CompactBatchSize: 1000, PollInterval: time.Second, PollBatchSize: 500,
	}
}

// kineBackend runs the code that serves PostgreSQL and MySQL, on a file.
func kineBackend(t *testing.T) server.Backend {
	backend := openBackend(t, func(ctx context.Context, workers *sync.WaitGroup, path string) (server.Backend, error) {
		_, stock, err := sqlite.New(ctx, workers, kineSettings(path))
		return inOrder(stock), err
	})
	must(t, backend.Start(t.Context()))
	return backend
}

// clientOf serves a backend as a server does.
func clientOf(t *testing.T, backend server.Backend) *kubernetes.Client {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(serveEtcd(backend, listener, time.Second))
	client, err := kubernetes.New(clientv3.Config{Endpoints: []string{listener.Addr().String()}, Logger: zap.NewNop()})
	must(t, err)
	t.Cleanup(func() { client.Close() })
	return client
}
