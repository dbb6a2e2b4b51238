package datastore

import (
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"github.com/mattn/go-sqlite3"

	"knarr/internal/store/sqlitestore"
)

// CheckSQLite reads the whole database without changing it. Before the
// cluster is initialized, it may be absent or unfinished.
func CheckSQLite(path string, initialized bool) error {
	info, err := os.Stat(path)
	switch {
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		return err
	case err == nil && info.Size() > 0:
	case initialized:
		return Damage{fmt.Errorf("the database %s is missing or empty", path)}
	default:
		return nil
	}
	err = checkPages(path, initialized)
	if err == nil {
		return nil
	}
	damageCodes := []sqlite3.ErrNo{sqlite3.ErrCorrupt, sqlite3.ErrNotADB, sqlite3.ErrError}
	if failure, is := errors.AsType[sqlite3.Error](err); is && !slices.Contains(damageCodes, failure.Code) {
		return fmt.Errorf("cannot read %s (%w): check that its disk is writable and has space", path, err)
	}
	return Damage{fmt.Errorf("the database %s is damaged (%w)", path, err)}
}

// Damage is a fault in the database itself, as opposed to its surroundings.
type Damage struct{ error }

func checkPages(path string, initialized bool) error {
	mode := "mode=ro"
	if !initialized {
		// An interrupted first start can leave a journal that must be rolled back.
		mode = "mode=rw"
	}
	db, err := sql.Open("sqlite3", sqlitestore.DSN(path, mode))
	if err != nil {
		return err
	}
	defer db.Close()
	var verdict string
	if err := db.QueryRow("PRAGMA quick_check(1)").Scan(&verdict); err != nil {
		return err
	}
	if verdict != "ok" {
		return errors.New(verdict)
	}
	if !initialized {
		return nil
	}
	var revision sql.NullInt64
	return db.QueryRow("SELECT MAX(id) FROM kine").Scan(&revision)
}
