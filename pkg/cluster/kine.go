package cluster

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/k3s-io/kine/pkg/drivers"
	"github.com/k3s-io/kine/pkg/drivers/generic"
	"github.com/k3s-io/kine/pkg/drivers/sqlite"
	"github.com/k3s-io/kine/pkg/server"
	"google.golang.org/grpc"
	"google.golang.org/grpc/keepalive"

	"knarr/internal/datadir"
)

const (
	// emulatedEtcd tells the apiserver which etcd features it may use.
	emulatedEtcd     = "3.6.11"
	progressInterval = 5 * time.Second
	// maxRequestBytes is etcd's limit of 1.5 MiB with its allowance for framing.
	maxRequestBytes = 2 << 20
)

// kineServer speaks etcd's protocol on a socket that only root can reach. It
// is wired by hand because kine's endpoint package links every driver.
type kineServer struct {
	socket string
	stop   func()
}

func serveSQLite(database string) (*kineServer, error) {
	if err := createPrivately(database); err != nil {
		return nil, err
	}
	listener, err := datadir.ListenPrivate("kine.sock")
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	var workers sync.WaitGroup
	// With no CompactInterval, compaction is left to the apiserver, as with etcd.
	backend, _, err := sqlite.NewVariant(ctx, &workers, "sqlite3", &drivers.Config{
		DataSourceName:       sqliteDSN(database, sqliteOptions),
		ConnectionPoolConfig: generic.ConnectionPoolConfig{MaxIdle: 4},
		CompactTimeout:       time.Minute,
		CompactMinRetain:     1000,
		CompactBatchSize:     1000,
		PollInterval:         time.Second,
		PollBatchSize:        500,
	})
	if err == nil {
		err = backend.Start(ctx)
	}
	if err != nil {
		cancel()
		return nil, errors.Join(fmt.Errorf("open %s: %w", database, err), listener.Close())
	}
	stopServing := serveEtcd(backend, listener)
	return &kineServer{socket: listener.Addr().String(), stop: func() {
		stopServing()
		cancel()
		workers.Wait()
	}}, nil
}

func serveEtcd(backend server.Backend, listener net.Listener) (stop func()) {
	rpc := grpc.NewServer(
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: 5 * time.Second, PermitWithoutStream: true}),
		grpc.MaxConcurrentStreams(math.MaxUint32),
		grpc.MaxRecvMsgSize(maxRequestBytes),
	)
	server.New(backend, "unix", progressInterval, emulatedEtcd).Register(rpc)
	// Serve fails only once the listener is closed.
	go func() { _ = rpc.Serve(listener) }()
	return rpc.Stop
}

// createPrivately sets the mode that SQLite then copies to its side files.
func createPrivately(path string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_CREATE|os.O_RDONLY, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(file.Chmod(0o600), file.Close())
}
