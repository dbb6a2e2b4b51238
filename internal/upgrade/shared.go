package upgrade

import (
	"context"
	"fmt"

	"knarr/internal/cluster/datastore"
	"knarr/internal/cluster/snapshot"
	"knarr/internal/logging"
	"knarr/internal/options"
)

func (s Installation) sharesDatastore() bool {
	return s.Role == options.Server && datastore.KindOf(&s.Config.Control) != datastore.SQLite
}

// saveSnapshot is how a datastore other than SQLite is copied. A server that is
// down goes without, since the upgrade may be its cure.
func (s Installation) saveSnapshot(ctx context.Context) (path string, err error) {
	const name = "before-upgrade"
	if !s.sharesDatastore() {
		return "", nil
	}
	v, err := s.Vault()
	if err == nil {
		defer v.Store.Close()
		err = v.Store.Probe(ctx)
	}
	if err != nil {
		fmt.Fprintln(s.Out, "warning: the datastore cannot be reached, so no snapshot is taken first")
		return "", nil
	}
	control := s.InUse().Control
	control.Snapshots.S3.Enable = false
	keeper := snapshot.Keeper{Log: logging.New(s.Out, false), Control: &control, Node: s.State.NodeName}
	saved, err := keeper.Save(ctx, v, name)
	if err != nil {
		return "", err
	}
	fmt.Fprintln(s.Out, "Saved the snapshot", saved.Path)
	_, err = keeper.Prune(ctx, name)
	return saved.Path, err
}
