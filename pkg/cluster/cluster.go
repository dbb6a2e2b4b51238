// Package cluster owns what cannot be regenerated: the datastore, and the
// credentials that every server of a cluster shares.
package cluster

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"knarr/internal/atomicfile"
	"knarr/internal/retry"
	"knarr/pkg/daemons/config"
)

// Cluster is an open datastore.
type Cluster struct{ kine *kineServer }

// Open creates a cluster's credentials and datastore at first start, and later
// checks and opens them. It never replaces one that is missing or damaged.
func Open(control *config.Control) (*Cluster, error) {
	marker := filepath.Join(control.ServerDir(), "initialized")
	database := filepath.Join(control.Datastore.Dir, "state.db")
	initialized := exists(marker)

	if err := checkDatabase(database, initialized); errors.As(err, new(damage)) {
		return nil, retry.Permanent(damagedDatabase(err, control.Datastore.Dir, marker))
	} else if err != nil {
		return nil, err
	}
	if err := ensureCredentials(control, initialized || exists(database)); err != nil {
		return nil, retry.Permanent(err)
	}
	kine, err := serveSQLite(database)
	if err != nil {
		return nil, err
	}
	note := []byte("This server has a cluster. While this file exists, knarr will not start with an empty database.\n")
	if err := atomicfile.Write(marker, note, 0o600); err != nil {
		kine.stop()
		return nil, err
	}
	return &Cluster{kine: kine}, nil
}

// Endpoint is the etcd address to give the apiserver.
func (c *Cluster) Endpoint() string { return "unix://" + c.kine.socket }

// Close stops serving and closes the database.
func (c *Cluster) Close() { c.kine.stop() }

// exists counts a file that cannot be examined as present, the side on which
// nothing gets overwritten.
func exists(path string) bool {
	_, err := os.Lstat(path)
	return !errors.Is(err, fs.ErrNotExist)
}
