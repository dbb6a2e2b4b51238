package datastore

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"
	"time"

	"github.com/k3s-io/kine/pkg/server"

	"knarr/internal/retry"
)

const (
	// markBytes of writes pass between two marks, and history is kept for maxMarks.
	markBytes = 1 << 20
	maxMarks  = 32
	// rowBytes is a row's share of the table and its indexes, without its values.
	rowBytes = 512
)

// boundedSQLite has writers take turns, and has the one that takes the history
// over its budget trim it. However slow the disk, growth cannot outrun compaction.
type boundedSQLite struct {
	server.Backend
	log    *slog.Logger
	upkeep upkeep
	// delivered is the last revision that kine has read for its watchers.
	delivered atomic.Int64

	// turn guards the rest.
	turn    chan struct{}
	written int
	marks   []int64
	failing bool
}

func keepBounded(log *slog.Logger, path string, backend server.Backend, closeBackend func()) (server.Backend, func(), error) {
	// A long reader, such as a snapshot, must not hold up a checkpoint for long.
	db, err := sql.Open("sqlite3", sqliteDSN(path, "_synchronous=FULL&_busy_timeout=1000&_txlock=immediate"))
	if err != nil {
		closeBackend()
		return nil, nil, err
	}
	db.SetMaxOpenConns(1)
	b := &boundedSQLite{Backend: backend, log: log, upkeep: upkeep{db, path}, turn: make(chan struct{}, 1)}
	ctx, stop := context.WithCancel(context.Background())
	go b.followDeliveries(ctx)
	return b, func() {
		stop()
		db.Close()
		closeBackend()
	}, nil
}

func (b *boundedSQLite) followDeliveries(ctx context.Context) {
	for live := true; live; live = retry.Pause(ctx, time.Second) {
		for batch := range b.Watch(ctx, 0).Eventc {
			// The first batch is empty, and tells what has been written, not read.
			if len(batch.Events) > 0 {
				b.delivered.Store(batch.CurrentRev)
			}
		}
	}
}

func (b *boundedSQLite) inTurn(ctx context.Context, do func() error) error {
	select {
	case b.turn <- struct{}{}:
		defer func() { <-b.turn }()
		return do()
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (b *boundedSQLite) Create(ctx context.Context, key string, value []byte, lease int64) (revision int64, err error) {
	err = b.inTurn(ctx, func() error {
		revision, err = b.Backend.Create(ctx, key, value, lease)
		return b.account(revision, value, err)
	})
	return revision, err
}

func (b *boundedSQLite) Update(ctx context.Context, key string, value []byte, at, lease int64) (revision int64, kv *server.KeyValue, done bool, err error) {
	err = b.inTurn(ctx, func() error {
		if revision, kv, done, err = b.Backend.Update(ctx, key, value, at, lease); err == nil && !done {
			return nil
		}
		return b.account(revision, value, err)
	})
	return revision, kv, done, err
}

func (b *boundedSQLite) Delete(ctx context.Context, key string, at int64) (revision int64, kv *server.KeyValue, done bool, err error) {
	err = b.inTurn(ctx, func() error {
		if revision, kv, done, err = b.Backend.Delete(ctx, key, at); err == nil && !done {
			return nil
		}
		return b.account(revision, nil, err)
	})
	return revision, kv, done, err
}

// account returns the write's own error.
func (b *boundedSQLite) account(revision int64, value []byte, err error) error {
	if err != nil {
		if text := err.Error(); !b.failing && (strings.Contains(text, "disk") || strings.Contains(text, "readonly")) {
			b.failing = true
			b.log.Error(fmt.Sprintf("the datastore cannot be written: free space on the disk of %s, or repair it. Pods keep running, "+
				"and writes resume by themselves (%v)", b.upkeep.path, err))
		}
		return err
	}
	if b.failing {
		b.failing = false
		b.log.Info("the datastore can be written again")
	}
	// The next row of the key holds this value again, as its old one.
	if b.written += rowBytes + 2*len(value); b.written < markBytes {
		return nil
	}
	for ; b.written >= markBytes; b.written -= markBytes {
		b.marks = append(b.marks, revision)
	}
	if err := b.trim(); err != nil {
		b.log.Warn("cannot trim the datastore for now: " + err.Error())
	}
	return nil
}

func (b *boundedSQLite) trim() error {
	var err error
	if over := len(b.marks) - maxMarks; over > 0 {
		target := min(b.marks[over-1], b.delivered.Load())
		b.marks = b.marks[over:]
		// A backlog from before a restart is worked off over several marks.
		for batches, more := 0, true; more && err == nil && batches < 4*markBytes/rowBytes/batchRevisions; batches++ {
			more, err = b.upkeep.compactBatch(target)
		}
	}
	return errors.Join(err, b.upkeep.shortenLog(maxLogBytes))
}

// Compact serves the apiserver's regular request, and then gives space back.
func (b *boundedSQLite) Compact(ctx context.Context, revision int64) (int64, error) {
	target := min(revision, b.delivered.Load())
	for _, step := range []func() (more bool, err error){
		func() (bool, error) { return b.upkeep.compactBatch(target) },
		b.upkeep.shrinkBatch,
	} {
		for more := true; more; {
			err := b.inTurn(ctx, func() (err error) {
				more, err = step()
				return errors.Join(err, b.upkeep.shortenLog(maxLogBytes))
			})
			if err != nil {
				return 0, err
			}
		}
	}
	return b.CurrentRevision(ctx)
}
