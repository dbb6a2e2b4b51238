package sqlitestore

import (
	"context"
	"database/sql"
	"errors"

	"github.com/k3s-io/kine/pkg/server"
)

// changeColumns are what scanChange reads. kine's old_value stays empty: the
// row before holds that value for as long as a watch can ask for it.
const changeColumns = `SELECT own.id, own.name, own.created, own.deleted, IFNULL(own.create_revision, 0),
	own.prev_revision, own.lease, own.value`

// table is the writer's connection.
type table struct {
	db        *sql.DB
	path      string
	last, add *sql.Stmt
}

func openTable(path string) (*table, error) {
	// A long reader, such as a snapshot, must not hold up a checkpoint for long.
	// The first value of an option counts.
	db := OpenDB(path, "_busy_timeout=1000&_cache_size=-512&"+durable)
	db.SetMaxOpenConns(1)
	t := &table{db: db, path: path}
	var err error
	t.last, err = db.Prepare(changeColumns + ", NULL FROM kine own WHERE name = ? ORDER BY id DESC LIMIT 1")
	if err == nil {
		t.add, err = db.Prepare(`INSERT INTO kine(id, name, created, deleted, create_revision, prev_revision, lease, value)
			VALUES (?, ?, ?, ?, ?, ?, ?, ?)`)
	}
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return t, nil
}

func (t *table) close() { t.db.Close() }

// lastChange is nil for a key that has no row.
func (t *table) lastChange(key string) (*server.Event, error) {
	rows, err := t.last.Query(key)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	if !rows.Next() {
		return nil, rows.Err()
	}
	return scanChange(rows)
}

func (t *table) insert(changes []*server.Event) error {
	tx, err := t.db.Begin()
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }() // it fails after a commit
	add := tx.Stmt(t.add)
	for _, c := range changes {
		_, err := add.Exec(c.KV.ModRevision, c.KV.Key, c.Create, c.Delete,
			c.KV.CreateRevision, c.PrevKV.ModRevision, c.KV.Lease, c.KV.Value)
		if err != nil {
			return err
		}
	}
	return tx.Commit()
}

func scanChange(rows *sql.Rows) (*server.Event, error) {
	kv, previous := &server.KeyValue{}, &server.KeyValue{}
	change := &server.Event{KV: kv, PrevKV: previous}
	err := rows.Scan(&kv.ModRevision, &kv.Key, &change.Create, &change.Delete,
		&kv.CreateRevision, &previous.ModRevision, &kv.Lease, &kv.Value, &previous.Value)
	if change.Create {
		kv.CreateRevision = kv.ModRevision
	}
	previous.Key, previous.CreateRevision = kv.Key, kv.CreateRevision
	return change, err
}

// history reads the table, beside the writer.
type history struct{ db *sql.DB }

// page returns the first changes to a range from one revision to another, both included.
func (h history) page(ctx context.Context, key, end string, from, to int64) (changes []*server.Event, err error) {
	// The unary plus keeps SQLite walking by id, which needs no sorting.
	rows, err := h.db.QueryContext(ctx, changeColumns+`, before.value FROM kine own
		LEFT JOIN kine before ON before.id = own.prev_revision AND NOT own.created
		WHERE own.id BETWEEN ?3 AND ?4 AND (?1 = '' OR +own.name = ?1 OR +own.name >= ?1 AND +own.name < ?2)
		ORDER BY own.id`, key, end, from, to)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for size := 0; size < maxGroupBytes && rows.Next(); size += storedBytes(changes[len(changes)-1:]) {
		change, err := scanChange(rows)
		if err != nil {
			return nil, err
		}
		changes = append(changes, change)
	}
	return changes, rows.Err()
}
