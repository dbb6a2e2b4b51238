package datastore

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net"
	"strings"
	"sync"
	"time"

	"github.com/k3s-io/kine/pkg/drivers"
	"github.com/k3s-io/kine/pkg/drivers/generic"
	"github.com/k3s-io/kine/pkg/drivers/mysql"
	"github.com/k3s-io/kine/pkg/drivers/pgsql"
	"github.com/k3s-io/kine/pkg/drivers/sqlite"
	"github.com/k3s-io/kine/pkg/server"
	"google.golang.org/grpc"
	"google.golang.org/grpc/keepalive"

	"knarr/internal/datadir"
	"knarr/internal/retry"
	"knarr/pkg/daemons/config"
)

const (
	// emulatedEtcd tells the apiserver which etcd features it may use.
	emulatedEtcd     = "3.6.11"
	progressInterval = 5 * time.Second
	// maxRequestBytes is etcd's limit of 1.5 MiB with its allowance for framing.
	maxRequestBytes = 2 << 20
	// maxConnections leaves room for three servers in PostgreSQL's default of 100.
	maxConnections = 25
)

// serveKine speaks etcd's protocol on a socket that only root can reach. It is
// wired by hand because kine's endpoint package links every driver.
func serveKine(ctx context.Context, log *slog.Logger, control *config.Control) (stop func(), err error) {
	var backend server.Backend
	var closeBackend func()
	open := func() (err error) {
		backend, closeBackend, err = openKine(ctx, control)
		return err
	}
	if kind := KindOf(control); kind != SQLite {
		if err = retry.Until(ctx, log, "the datastore ("+string(kind)+")", open); err == nil {
			backend, closeBackend, err = forgetOldValues(control, backend, closeBackend)
		}
	} else if err = open(); err == nil {
		backend, closeBackend, err = keepBounded(log, SQLiteFile(control), backend, closeBackend)
	}
	if err != nil {
		return nil, err
	}
	listener, err := datadir.ListenPrivate(kineSocket)
	if err != nil {
		closeBackend()
		return nil, err
	}
	stopServing := serveEtcd(backend, listener)
	return func() {
		stopServing()
		closeBackend()
	}, nil
}

// openKine creates the database and its table if they are absent.
func openKine(ctx context.Context, control *config.Control) (backend server.Backend, stop func(), err error) {
	// With no CompactInterval, compaction is left to the apiserver, as with etcd.
	settings := &drivers.Config{
		ConnectionPoolConfig: generic.ConnectionPoolConfig{MaxIdle: 8, MaxOpen: maxConnections},
		BackendTLSConfig:     kineTLS(control),
		CompactTimeout:       time.Minute,
		CompactMinRetain:     100,
		CompactBatchSize:     1000,
		PollInterval:         time.Second,
		PollBatchSize:        500,
	}
	_, settings.DataSourceName, _ = strings.Cut(control.Datastore.Endpoint, "://")
	driver := mysql.New
	switch KindOf(control) {
	case SQLite:
		driver, settings.ConnectionPoolConfig = sqlite.New, generic.ConnectionPoolConfig{MaxIdle: 4}
		settings.DataSourceName = sqliteDSN(SQLiteFile(control), sqliteOptions)
		err = prepareSQLite(ctx, SQLiteFile(control))
	case PostgreSQL:
		driver = pgsql.New
		fallthrough
	default:
		// kine would try for five minutes before it gave a reason.
		err = ping(ctx, control)
	}
	if err != nil {
		return nil, nil, err
	}

	// The store outlasts ctx, so that requests in flight can finish.
	life, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer context.AfterFunc(ctx, cancel)()
	var workers sync.WaitGroup
	stop = func() {
		cancel()
		workers.Wait()
	}
	if _, backend, err = driver(life, &workers, settings); err == nil {
		err = backend.Start(life)
	}
	if err = errors.Join(err, life.Err()); err != nil {
		stop()
		return nil, nil, fmt.Errorf("open the datastore: %w", err)
	}
	return backend, stop, nil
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
