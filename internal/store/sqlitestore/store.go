// Package sqlitestore is kine's SQLite backend with reads and writes of its own. One
// writer commits in groups, holds back what may reach the disk late, and hands
// changes to watchers from memory. The table is kine's.
package sqlitestore

import (
	"context"
	"errors"
	"log/slog"
	"sync"

	"github.com/k3s-io/kine/pkg/drivers"
	"github.com/k3s-io/kine/pkg/drivers/generic"
	"github.com/k3s-io/kine/pkg/drivers/sqlite"
	"github.com/k3s-io/kine/pkg/logstructured/sqllog"
	"github.com/k3s-io/kine/pkg/server"
)

// readerOptions skip kine's rewrite of the whole file at each start, and leave caching to the kernel.
const readerOptions = durable + "&_stmt_cache_size=8&_cache_size=-128&_kine_disable_startup_vacuum=1"

// Store is a kine backend.
type Store struct {
	log *slog.Logger
	// apiPrefix starts each of the apiserver's keys.
	apiPrefix string
	// first is the revision that it started at.
	first    int64
	disk     server.Backend
	history  history
	requests chan *request
	// stopped is closed when the writer has gone.
	stopped chan struct{}

	mu sync.Mutex
	view
	subscriptions map[*subscription]struct{}
}

// view is the store at one moment: the table up to stored, and then late.
type view struct {
	revision, stored int64
	// compacted is the oldest revision that can be read.
	compacted int64
	// late is only ever appended to or replaced, so readers may keep it.
	late []*server.Event
}

// Open creates the database if it is absent. The store lasts until ctx ends, and
// has written everything once workers are done.
func Open(ctx context.Context, log *slog.Logger, workers *sync.WaitGroup, path, apiPrefix string) (*Store, error) {
	if err := prepareFile(ctx, path); err != nil {
		return nil, err
	}
	settings := &drivers.Config{
		DataSourceName:       DSN(path, readerOptions),
		ConnectionPoolConfig: generic.ConnectionPoolConfig{MaxIdle: 3},
		CompactBatchSize:     batchRevisions,
	}
	disk, dialect, err := sqlite.NewVariant(ctx, workers, "sqlite3", settings)
	if err != nil {
		return nil, err
	}
	if err := emptySpareIndexes(ctx, dialect.DB); err != nil {
		return nil, err
	}
	var used bool
	if err := dialect.DB.QueryRowContext(ctx, "SELECT EXISTS (SELECT 1 FROM kine)").Scan(&used); err != nil {
		return nil, err
	}
	// This adds the row that records compaction. Starting disk itself would let kine's expiry write past the writer.
	if err := sqllog.New(dialect, workers, settings).Start(ctx); err != nil {
		return nil, err
	}
	stored, err := dialect.CurrentRevision(ctx)
	if err != nil {
		return nil, err
	}
	rows, err := openTable(path)
	if err != nil {
		return nil, err
	}
	first := stored
	if used {
		// Clients may have seen late writes that a crash has undone. Their revisions
		// are never used again, and a watch from before now must start over.
		first += UnstoredRevisions
	}
	s := &Store{
		log: log, apiPrefix: apiPrefix, first: first, disk: disk, history: history{dialect.DB},
		requests: make(chan *request), stopped: make(chan struct{}),
		view: view{revision: first, stored: stored, compacted: first}, subscriptions: map[*subscription]struct{}{},
	}
	workers.Go(func() { (&writer{Store: s, table: rows}).run(ctx) })
	return s, nil
}

// Start begins to expire keys.
func (s *Store) Start(ctx context.Context) error {
	// On a full disk the store must still serve reads; the writer has logged why.
	_, err := s.Create(ctx, server.HealthKey, []byte(server.HealthVal), 0)
	if errors.Is(errors.Join(err, s.forgetAPIServers(ctx)), context.Canceled) {
		return context.Canceled
	}
	go s.expireKeys(ctx)
	return nil
}

func (s *Store) now() view {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.view
}

// CurrentRevision is that of the last acknowledged write.
func (s *Store) CurrentRevision(context.Context) (int64, error) { return s.now().revision, nil }

// DbSize leaves out free pages.
func (s *Store) DbSize(ctx context.Context) (int64, error) { return s.disk.DbSize(ctx) }
