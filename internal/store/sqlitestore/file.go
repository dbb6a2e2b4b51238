package sqlitestore

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"

	"github.com/mattn/go-sqlite3"
)

// durable differs from kine's options in _synchronous=FULL, without which a power
// cut can lose acknowledged commits.
const durable = "_journal_mode=WAL&_synchronous=FULL&_txlock=immediate&_busy_timeout=30000"

// DSN names a database for the driver sqlite3, whatever characters its path has.
func DSN(path, options string) string {
	return (&url.URL{Scheme: "file", Path: path, RawQuery: options}).String()
}

// OpenDB keeps SQLite's temporary data in memory. It can hold Secrets, and
// would otherwise go to files in /var/tmp, which may be on another disk.
func OpenDB(path, options string) *sql.DB { return sql.OpenDB(connector(DSN(path, options))) }

// connector is a DSN.
type connector string

func (c connector) Connect(context.Context) (driver.Conn, error) { return c.Driver().Open(string(c)) }

func (connector) Driver() driver.Driver {
	return &sqlite3.SQLiteDriver{ConnectHook: func(conn *sqlite3.SQLiteConn) error {
		_, err := conn.Exec("PRAGMA temp_store=MEMORY", nil)
		return err
	}}
}

// prepareFile sets the mode that SQLite copies to its side files, and lets
// the file shrink a little at a time.
func prepareFile(ctx context.Context, path string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_CREATE|os.O_RDONLY, 0o600)
	if err != nil {
		return err
	}
	if err := errors.Join(file.Chmod(0o600), file.Close()); err != nil {
		return err
	}
	db := OpenDB(path, "_busy_timeout=30000")
	defer db.Close()
	const incremental = 2
	var mode int
	err = db.QueryRowContext(ctx, "PRAGMA auto_vacuum").Scan(&mode)
	if err == nil && mode != incremental {
		_, err = db.ExecContext(ctx, "PRAGMA auto_vacuum=INCREMENTAL; VACUUM")
	}
	if err != nil {
		return fmt.Errorf("open %s: %w", path, err)
	}
	return nil
}

// emptySpareIndexes leaves only the index that reads use, since each costs every
// commit a page. They keep their names, or kine would build them again at each start.
func emptySpareIndexes(ctx context.Context, db *sql.DB) error {
	var statements sql.NullString
	err := db.QueryRowContext(ctx, `
		SELECT group_concat(format('DROP INDEX "%w"; CREATE INDEX "%w" ON kine(id) WHERE 0;', name, name), ' ')
		FROM sqlite_schema
		WHERE type = 'index' AND name GLOB 'kine_*' AND name != 'kine_name_id_index' AND sql NOT LIKE '% WHERE 0'`,
	).Scan(&statements)
	if err == nil && statements.Valid {
		_, err = db.ExecContext(ctx, statements.String)
	}
	return err
}
