package cluster

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"

	"knarr/internal/base/atomicfile"
	"knarr/internal/base/retry"
	"knarr/internal/store/datastore"
	"knarr/internal/store/etcd"
	"knarr/internal/store/vault"
	"knarr/pkg/daemons/config"
)

// InitEtcd gives the first member of an embedded etcd its data: a SQLite cluster,
// if the server has one. Until that is whole and in place, SQLite is untouched.
func InitEtcd(ctx context.Context, log *slog.Logger, control *config.Control) error {
	if control.JoinURL != "" || atomicfile.Exists(datastore.EtcdMemberDir(control)) {
		return nil
	}
	staging := filepath.Join(datastore.EtcdDir(control), stagingName)
	defer os.RemoveAll(staging)
	var member string
	seed := func(dump datastore.Dump) (err error) {
		member, err = etcd.Seed(staging, dump)
		return err
	}
	var err error
	switch database := datastore.SQLiteFile(control); {
	case !isInitialized(control):
		if _, err := ensureCredentials(control); err != nil {
			return retry.Permanent(err)
		}
		err = seed(datastore.Dump{Records: func(func(datastore.Record, error) bool) {}})
	case !atomicfile.Exists(database):
		return retry.Permanent(fmt.Errorf("this server has a cluster, but %s holds none: "+
			"join again with --server, or run knarr snapshot restore. "+
			"To start an empty cluster instead, remove %s", control.Datastore.Dir, marker(control)))
	case vault.SavedKey(control) == nil || !atomicfile.Exists(control.Runtime.ETCDPeerCAKey):
		return retry.Permanent(errors.New("some of this server's credentials are missing: " +
			"start once without --cluster-init, which puts them back"))
	default:
		if err := checkSQLite(control); err != nil {
			return err
		}
		log.Info("moving the cluster from SQLite into etcd")
		err = datastore.ExportSQL(ctx, control, datastore.SQLite, seed)
	}
	if err != nil {
		return errors.Join(errors.New("cannot set up etcd, so nothing was changed"), err)
	}
	kept := filepath.Join(control.Datastore.Dir, "sqlite-old-"+timestamp())
	moves := movesInto(kept, control.Datastore.Dir, sqliteFiles(control)...)
	if len(moves) > 0 {
		log.Info("the SQLite database is kept in " + kept)
	}
	// The staging directory goes when this returns, but a replay of the journal needs the member.
	ready := filepath.Join(datastore.EtcdDir(control), "member.new")
	if err := errors.Join(os.RemoveAll(ready), atomicfile.Move(member, ready)); err != nil {
		return err
	}
	return commitMoves(control, append(moves, move{ready, datastore.EtcdMemberDir(control)}))
}

func sqliteFiles(control *config.Control) []string {
	database := datastore.SQLiteFile(control)
	return []string{database, database + "-wal", database + "-shm"}
}
