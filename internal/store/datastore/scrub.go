package datastore

import (
	"context"
	"database/sql"
	"fmt"

	"github.com/k3s-io/kine/pkg/server"

	"knarr/pkg/daemons/config"
)

// forgetful clears the previous value that kine keeps in each key's last row. It
// may be a Secret from before encryption, or the vault under an old token.
type forgetful struct {
	server.Backend
	db *sql.DB
}

func forgetOldValues(control *config.Control, backend server.Backend, closeBackend func()) (server.Backend, func(), error) {
	db, err := openSQL(control, KindOf(control))
	if err != nil {
		closeBackend()
		return nil, nil, err
	}
	db.SetMaxIdleConns(0)
	return forgetful{backend, db}, func() {
		db.Close()
		closeBackend()
	}, nil
}

func (f forgetful) Compact(ctx context.Context, revision int64) (int64, error) {
	current, err := f.Backend.Compact(ctx, revision)
	var compacted int64
	if err == nil {
		err = f.db.QueryRowContext(ctx, "SELECT MAX(prev_revision) FROM kine WHERE name = 'compact_rev_key'").Scan(&compacted)
	}
	if err == nil {
		// The two databases spell parameters differently, and this one is a number.
		_, err = f.db.ExecContext(ctx, fmt.Sprintf("UPDATE kine SET old_value = NULL WHERE id <= %d AND old_value IS NOT NULL "+
			"AND (name LIKE '/knarr/%%' OR name LIKE '%%/secrets/%%')", compacted))
	}
	return current, err
}
