package sqlitestore

import (
	"context"
	"database/sql"
	"errors"
	"maps"
	"slices"

	"github.com/k3s-io/kine/pkg/server"
)

// These queries walk the index in its own order. kine's copy and sort all values of
// a range first, in temporary files that are off the data disk, and fail if that is full.
const (
	keyColumns = `SELECT own.id, own.name, IIF(own.created, own.id, IFNULL(own.create_revision, 0)),
		own.lease, IIF(?4, NULL, own.value)`
	liveInRange = ` FROM (SELECT name, MAX(id) AS id FROM kine INDEXED BY kine_name_id_index
		WHERE name >= ?1 AND name < ?2 AND id <= ?3 GROUP BY name ORDER BY name) latest
		CROSS JOIN kine own ON own.id = latest.id WHERE own.deleted = 0`

	getQuery = keyColumns + ` FROM kine own
		WHERE own.id = (SELECT MAX(id) FROM kine WHERE name = ?1 AND id <= ?3) AND own.deleted = 0`
	listQuery  = keyColumns + liveInRange + ` ORDER BY latest.name`
	countQuery = `SELECT COUNT(*)` + liveInRange
)

// rangeEnd is the first name past what kine means by a key and an end.
func rangeEnd(key, end string) string {
	switch {
	case key == "":
		return "\xff"
	case end == "":
		return key + "\x00"
	}
	return end
}

func keyFields(kv *server.KeyValue) []any {
	return []any{&kv.ModRevision, &kv.Key, &kv.CreateRevision, &kv.Lease, &kv.Value}
}

func (h history) get(ctx context.Context, key string, revision int64, keysOnly bool) (*server.KeyValue, error) {
	kv := &server.KeyValue{}
	err := h.db.QueryRowContext(ctx, getQuery, key, nil, revision, keysOnly).Scan(keyFields(kv)...)
	if errors.Is(err, sql.ErrNoRows) {
		return nil, nil
	}
	return kv, err
}

func (h history) count(ctx context.Context, key, end string, revision int64) (count int64, err error) {
	err = h.db.QueryRowContext(ctx, countQuery, key, rangeEnd(key, end), revision).Scan(&count)
	return count, err
}

// cursor merges a range of the table with the late writes to it, in the order of the keys.
type cursor struct {
	rows *sql.Rows
	// row is the table's next key, or nil at its end.
	row *server.KeyValue
	// late has what the late writes leave of each key, and lateKeys those yet to come.
	late     map[string]*server.KeyValue
	lateKeys []string
}

// openCursor reads the first row, which is when SQLite fixes what the query sees.
func (h history) openCursor(ctx context.Context, r reading, key, end string, keysOnly bool) (*cursor, error) {
	rows, err := h.db.QueryContext(ctx, listQuery, key, rangeEnd(key, end), r.onDisk, keysOnly)
	if err != nil {
		return nil, err
	}
	c := &cursor{rows: rows, late: map[string]*server.KeyValue{}}
	for _, event := range r.late {
		c.late[event.KV.Key] = outcome(event, keysOnly)
	}
	c.lateKeys = slices.Sorted(maps.Keys(c.late))
	return c, c.advance()
}

// advance skips the rows that late writes have outdated.
func (c *cursor) advance() error {
	for c.rows.Next() {
		c.row = &server.KeyValue{}
		if err := c.rows.Scan(keyFields(c.row)...); err != nil {
			return err
		}
		if _, outdated := c.late[c.row.Key]; !outdated {
			return nil
		}
	}
	c.row = nil
	return c.rows.Err()
}

// next returns nil after the last key.
func (c *cursor) next() (*server.KeyValue, error) {
	for len(c.lateKeys) > 0 && (c.row == nil || c.lateKeys[0] < c.row.Key) {
		kv := c.late[c.lateKeys[0]]
		c.lateKeys = c.lateKeys[1:]
		if kv != nil {
			return kv, nil
		}
	}
	kv := c.row
	if kv == nil {
		return nil, nil
	}
	return kv, c.advance()
}

// drain passes on the keys up to a limit, of which 0 is none, and closes the cursor.
func (c *cursor) drain(limit int64, use func(*server.KeyValue) error) error {
	defer c.close()
	for passed := int64(0); limit <= 0 || passed < limit; passed++ {
		kv, err := c.next()
		if kv == nil || err != nil {
			return err
		}
		if err := use(kv); err != nil {
			return err
		}
	}
	return nil
}

func (c *cursor) close() {
	if c != nil {
		c.rows.Close()
	}
}
