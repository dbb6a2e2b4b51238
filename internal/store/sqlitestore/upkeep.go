package sqlitestore

import (
	"database/sql"
	"errors"
	"fmt"
	"os"
)

// Housekeeping goes in steps that are short on any disk. None has a time limit, so none is ever wasted.
const (
	batchRevisions = 512
	batchPages     = 512
	// maxLogBytes is twice the size at which SQLite checkpoints, if no reader is in the way.
	maxLogBytes = 8 << 20
	// sparePages stay in the file, since the next writes would only add them again.
	sparePages = 1024
)

// compactBatch drops the oldest history before target.
func (t *table) compactBatch(target int64) (more bool, err error) {
	tx, err := t.db.Begin()
	if err != nil {
		return false, err
	}
	defer func() { _ = tx.Rollback() }() // it fails after a commit
	var from int64
	err = tx.QueryRow("SELECT MAX(prev_revision) FROM kine WHERE name = 'compact_rev_key'").Scan(&from)
	if err != nil || from >= target {
		return false, err
	}
	// Starts and restores leave gaps in the revisions, so the step is counted in rows.
	var to int64
	err = tx.QueryRow("SELECT MIN(?1, IFNULL((SELECT id FROM kine WHERE id > ?2 ORDER BY id LIMIT 1 OFFSET ?3), ?1))",
		target, from, batchRevisions).Scan(&to)
	if err != nil {
		return false, err
	}
	for _, statement := range []string{
		"DELETE FROM kine WHERE id IN " +
			"(SELECT prev_revision FROM kine WHERE id > :from AND id <= :to AND name != 'compact_rev_key')",
		"DELETE FROM kine WHERE id >= :from AND id < :to AND deleted != 0",
		"UPDATE kine SET prev_revision = :to WHERE name = 'compact_rev_key' AND prev_revision = :from",
	} {
		if _, err := tx.Exec(statement, sql.Named("from", from), sql.Named("to", to)); err != nil {
			return false, err
		}
	}
	return to < target, tx.Commit()
}

// shrinkBatch gives some free pages back to the file system.
func (t *table) shrinkBatch() (more bool, err error) {
	var free int
	if err := t.db.QueryRow("PRAGMA freelist_count").Scan(&free); err != nil || free <= sparePages+batchPages {
		return false, err
	}
	// Each row that is read frees one page.
	rows, err := t.db.Query(fmt.Sprintf("PRAGMA incremental_vacuum(%d)", batchPages))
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
	more = freed > 0 && free-freed > sparePages+batchPages
	if !more {
		// The file shrinks at a checkpoint.
		err = t.shortenLog(0)
	}
	return more, err
}

// shortenLog empties a write-ahead log that is over the limit, unless a reader still needs it.
func (t *table) shortenLog(limit int64) error {
	info, err := os.Stat(t.path + "-wal")
	if err == nil && info.Size() > limit {
		_, err = t.db.Exec("PRAGMA wal_checkpoint(TRUNCATE)")
	}
	return err
}
