package datastore

import (
	"context"
	"database/sql"
	"slices"
	"sync"
	"testing"

	"github.com/k3s-io/kine/pkg/drivers/sqlite"
	"github.com/k3s-io/kine/pkg/logstructured"
	"github.com/k3s-io/kine/pkg/logstructured/sqllog"
	"github.com/k3s-io/kine/pkg/server"

	"knarr/internal/base/wakeup"
)

// slowCommit holds up the poller at a gap, as a row's open transaction does in PostgreSQL and MySQL.
type slowCommit struct {
	server.Dialect
	reached   wakeup.Signal
	committed chan struct{}
}

func (s slowCommit) Fill(ctx context.Context, revision int64) error {
	s.reached.Raise()
	select {
	case <-s.committed:
	case <-ctx.Done():
	}
	return s.Dialect.Fill(ctx, revision)
}

func TestAWriteThatCommitsOutOfOrderIsNotMissed(t *testing.T) {
	ctx, gap := t.Context(), slowCommit{reached: wakeup.New(), committed: make(chan struct{})}
	var db *sql.DB
	backend := openBackend(t, func(ctx context.Context, workers *sync.WaitGroup, path string) (server.Backend, error) {
		_, dialect, err := sqlite.NewVariant(ctx, workers, "sqlite3", kineSettings(path))
		must(t, err)
		db, gap.Dialect = dialect.DB, dialect
		return inOrder(logstructured.New(sqllog.New(gap, workers, kineSettings(path)))), nil
	})
	must(t, backend.Start(ctx))
	before, err := backend.Create(ctx, "/other", nil, 0)
	must(t, err)
	commit := func(revision int64, key string) {
		_, err := db.Exec("INSERT INTO kine(id, name, created, deleted, create_revision, prev_revision, lease) "+
			"VALUES (?, ?, 1, 0, 0, 0, 0)", revision, key)
		must(t, err)
	}

	commit(before+2, "/pods/second")
	var listing sync.WaitGroup
	defer listing.Wait()
	listing.Go(func() {
		if revision, kvs, err := backend.List(ctx, "/pods/", "/pods0", 0, 0, true); err != nil ||
			revision < before+2 || len(kvs) != int(revision-before) {
			t.Errorf("a list at revision %d after %d has %d keys (%v)", revision, before, len(kvs), err)
		}
	})
	gap.reached.Await(ctx)
	changes := backend.Watch(ctx, before+1)
	commit(before+1, "/pods/first")
	close(gap.committed)
	_, err = backend.Create(ctx, "/pods/third", nil, 0)
	must(t, err)

	var seen []string
	for batch := range changes.Eventc {
		for _, event := range batch.Events {
			seen = append(seen, event.KV.Key)
		}
		if slices.Contains(seen, "/pods/third") {
			break
		}
	}
	if !slices.Equal(seen, []string{"/pods/first", "/pods/second", "/pods/third"}) {
		t.Errorf("the watch gave %q", seen)
	}
}
