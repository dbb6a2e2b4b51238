// Package datastore serves, reads and fills the stores that a cluster can have.
// All are reached through etcd's protocol, the SQL databases by way of kine.
package datastore

import (
	"errors"
	"os"
	"path/filepath"
	"strings"

	"knarr/internal/base/atomicfile"
	"knarr/internal/base/pki"
	"knarr/pkg/daemons/config"
)

// Kind is a datastore's name for people. Snapshots record it.
type Kind string

// The kinds.
const (
	SQLite       Kind = "SQLite"
	EmbeddedEtcd Kind = "embedded etcd"
	ExternalEtcd Kind = "external etcd"
	PostgreSQL   Kind = "PostgreSQL"
	MySQL        Kind = "MySQL"
)

// EtcdClientURL is where embedded etcd serves its own host.
const EtcdClientURL = "https://127.0.0.1:2379"

// KindOf returns the configured datastore. A server with etcd data stays on etcd without --cluster-init.
func KindOf(control *config.Control) Kind {
	switch scheme, _, _ := strings.Cut(control.Datastore.Endpoint, "://"); {
	case scheme == "postgres":
		return PostgreSQL
	case scheme == "mysql":
		return MySQL
	case scheme != "":
		return ExternalEtcd
	case control.ClusterInit || control.JoinURL != "" || atomicfile.Exists(EtcdMemberDir(control)):
		return EmbeddedEtcd
	}
	return SQLite
}

// IsEtcd reports whether the store needs no kine.
func (k Kind) IsEtcd() bool { return k == EmbeddedEtcd || k == ExternalEtcd }

// IsExternal reports whether knarr does not hold the store's files.
func (k Kind) IsExternal() bool { return k != SQLite && k != EmbeddedEtcd }

// SQLiteFile locates the default datastore.
func SQLiteFile(control *config.Control) string {
	return filepath.Join(control.Datastore.Dir, "state.db")
}

// EtcdDir is embedded etcd's data directory, which may be a disk of its own.
func EtcdDir(control *config.Control) string { return filepath.Join(control.Datastore.Dir, "etcd") }

// EtcdMemberDir holds all that etcd writes there.
func EtcdMemberDir(control *config.Control) string { return filepath.Join(EtcdDir(control), "member") }

// LocalFile returns the database that knarr holds, and its size with any log.
func LocalFile(control *config.Control) (path string, size int64, err error) {
	switch KindOf(control) {
	case SQLite:
		path = SQLiteFile(control)
	case EmbeddedEtcd:
		path = filepath.Join(EtcdMemberDir(control), "snap", "db")
	default:
		return "", 0, errors.New("the datastore is external")
	}
	database, err := os.Stat(path)
	if err != nil {
		return path, 0, err
	}
	if log, err := os.Stat(path + "-wal"); err == nil {
		size = log.Size()
	}
	return path, size + database.Size(), nil
}

// EtcdClientPair identifies this host's programs to embedded etcd.
func EtcdClientPair(control *config.Control) pki.Pair {
	return pki.PairAt(filepath.Join(control.Runtime.TLSDir, "etcd", "client"))
}
