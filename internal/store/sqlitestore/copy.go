package sqlitestore

import (
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"knarr/internal/base/atomicfile"
)

// revisionLeap is added when the newer database cannot say how far it got.
const revisionLeap = 1_000_000_000

func open(path, mode string) (*sql.DB, error) {
	return sql.Open("sqlite3", DSN(path, "_busy_timeout=30000&mode="+mode))
}

// Copy writes a consistent copy of a database, which may be in use.
func Copy(from, to string) error {
	db, err := open(from, "ro")
	if err != nil {
		return err
	}
	defer db.Close()
	// SQLite takes an empty file, and keeps its mode.
	temp, err := os.OpenFile(to+".tmp", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = db.Exec("VACUUM INTO ?", temp.Name())
	if err := errors.Join(err, temp.Sync(), temp.Close()); err != nil {
		return errors.Join(err, os.Remove(temp.Name()))
	}
	return atomicfile.Move(temp.Name(), to)
}

// Restore replaces a database that is not in use with a copy, and moves the
// replaced one into the directory kept.
func Restore(saved, database, kept string) error {
	staged := database + ".restored"
	if err := Copy(saved, staged); err != nil {
		return err
	}
	if err := errors.Join(bumpRevision(staged, database), os.Mkdir(kept, 0o700)); err != nil {
		return errors.Join(err, os.Remove(staged))
	}
	// The database moves before its WAL. An interruption then leaves no database, which
	// knarr refuses to start with, and never a database that lacks its WAL.
	for _, suffix := range []string{"", "-wal", "-shm"} {
		err := atomicfile.Move(database+suffix, filepath.Join(kept, filepath.Base(database)+suffix))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return atomicfile.Move(staged, database)
}

// bumpRevision takes the revision past any that the newer database has stored. The next
// start passes its late writes too, and has every watch start over.
func bumpRevision(restored, newer string) error {
	revision, err := lastRevision(restored)
	if err != nil {
		return err
	}
	seen, err := lastRevision(newer)
	if err != nil {
		seen = revision + revisionLeap
	}
	revision = max(revision, seen) + 1
	db, err := open(restored, "rw")
	if err != nil {
		return err
	}
	// kine itself writes such a row for a revision that holds nothing.
	_, err = db.Exec("INSERT INTO kine(id, name, created, deleted, create_revision, prev_revision, lease) "+
		"VALUES (?, ?, 0, 1, 0, 0, 0)", revision, fmt.Sprint("gap-", revision))
	return errors.Join(err, db.Close())
}

func lastRevision(path string) (revision int64, err error) {
	db, err := open(path, "ro")
	if err != nil {
		return 0, err
	}
	defer db.Close()
	err = db.QueryRow("SELECT MAX(id) FROM kine").Scan(&revision)
	return revision, err
}
