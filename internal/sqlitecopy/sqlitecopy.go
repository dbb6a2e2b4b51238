// Package sqlitecopy saves and restores the SQLite datastore.
package sqlitecopy

import (
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"

	_ "github.com/mattn/go-sqlite3" // the driver
)

// revisionLeap is added when the newer database cannot say how far it got.
const revisionLeap = 1_000_000_000

func open(path, mode string) (*sql.DB, error) {
	return sql.Open("sqlite3", (&url.URL{Scheme: "file", Path: path, RawQuery: "_busy_timeout=30000&mode=" + mode}).String())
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
	return rename(temp.Name(), to)
}

// Restore replaces a database that is not in use with a copy, and moves the
// replaced one into the directory kept.
func Restore(saved, database, kept string) error {
	staged := database + ".restored"
	if err := Copy(saved, staged); err != nil {
		return err
	}
	if err := errors.Join(outrun(staged, database), os.Mkdir(kept, 0o700)); err != nil {
		return errors.Join(err, os.Remove(staged))
	}
	// With the database moved first, an interruption leaves none, which knarr
	// refuses, and never one that lacks its log.
	for _, suffix := range []string{"", "-wal", "-shm"} {
		if err := rename(database+suffix, filepath.Join(kept, filepath.Base(database)+suffix)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return rename(staged, database)
}

// outrun takes the revision past any that clients have seen, and marks all
// before it as compacted. Their watches then start over, instead of missing changes.
func outrun(restored, newer string) error {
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
	_, err = db.Exec("INSERT INTO kine(id, name, created, deleted, create_revision, prev_revision, lease) VALUES (?, ?, 0, 1, 0, 0, 0)",
		revision, fmt.Sprint("gap-", revision))
	if err == nil {
		_, err = db.Exec("UPDATE kine SET prev_revision = ? WHERE name = 'compact_rev_key'", revision)
	}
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

func rename(from, to string) error {
	if err := os.Rename(from, to); err != nil {
		return err
	}
	dir, err := os.Open(filepath.Dir(to))
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
