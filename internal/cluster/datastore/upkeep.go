package datastore

import (
	"database/sql"
	"errors"
	"fmt"
	"os"
)

const (
	batchRevisions = 512
	batchPages     = 512
	// maxLogBytes is twice the size at which SQLite checkpoints, if no reader is in the way.
	maxLogBytes = 8 << 20
	// sparePages stay in the file, since the next writes would only add them again.
	sparePages = 1024
)

// upkeep is SQLite's housekeeping, in steps that are short on any disk. None has
// a time limit, so none is ever wasted.
type upkeep struct {
	db   *sql.DB
	path string
}

// compactBatch drops the oldest history before target.
func (u upkeep) compactBatch(target int64) (more bool, err error) {
	tx, err := u.db.Begin()
	if err != nil {
		return false, err
	}
	defer func() { _ = tx.Rollback() }() // it fails after a commit
	var from int64
	if err := tx.QueryRow("SELECT MAX(prev_revision) FROM kine WHERE name = 'compact_rev_key'").Scan(&from); err != nil || from >= target {
		return false, err
	}
	to := min(from+batchRevisions, target)
	for _, statement := range []string{
		"DELETE FROM kine WHERE id IN (SELECT prev_revision FROM kine WHERE id > :from AND id <= :to AND name != 'compact_rev_key')",
		"DELETE FROM kine WHERE id >= :from AND id < :to AND deleted != 0",
		// No watch can ask for these any more.
		"UPDATE kine SET old_value = NULL WHERE id > :from AND id <= :to AND old_value IS NOT NULL",
		"UPDATE kine SET prev_revision = :to WHERE name = 'compact_rev_key' AND prev_revision = :from",
	} {
		if _, err := tx.Exec(statement, sql.Named("from", from), sql.Named("to", to)); err != nil {
			return false, err
		}
	}
	return to < target, tx.Commit()
}

// shrinkBatch gives some free pages back to the file system.
func (u upkeep) shrinkBatch() (more bool, err error) {
	var free int
	if err := u.db.QueryRow("PRAGMA freelist_count").Scan(&free); err != nil || free <= sparePages+batchPages {
		return false, err
	}
	// Each row that is read frees one page.
	rows, err := u.db.Query(fmt.Sprintf("PRAGMA incremental_vacuum(%d)", batchPages))
	if err != nil {
		return false, err
	}
	freed := 0
	for rows.Next() {
		freed++
	}
	if err := errors.Join(rows.Err(), rows.Close()); err != nil {
		return false, err
	}
	if more = freed > 0 && free-freed > sparePages+batchPages; !more {
		// The file shrinks at a checkpoint.
		err = u.shortenLog(0)
	}
	return more, err
}

// shortenLog empties a write-ahead log that is over the limit, unless a reader still needs it.
func (u upkeep) shortenLog(limit int64) error {
	info, err := os.Stat(u.path + "-wal")
	if err == nil && info.Size() > limit {
		_, err = u.db.Exec("PRAGMA wal_checkpoint(TRUNCATE)")
	}
	return err
}
