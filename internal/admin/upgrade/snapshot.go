package upgrade

import (
	"context"
	"fmt"

	"knarr/internal/base/logging"
	"knarr/internal/options"
	"knarr/internal/store/datastore"
	"knarr/internal/store/snapshot"
)

const snapshotName = "before-upgrade"

func (s Installation) sharesDatastore() bool {
	return s.Role == options.Server && datastore.KindOf(&s.Config.Control) != datastore.SQLite
}

// saveSnapshot is how a datastore other than SQLite is copied. A server that is
// down goes without, since the upgrade may be its cure.
func (s Installation) saveSnapshot(ctx context.Context) (path string, err error) {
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
	saved, err := s.keeper().Save(ctx, v, snapshotName)
	if err != nil {
		return "", err
	}
	fmt.Fprintln(s.Out, "Saved the snapshot", saved.Path)
	return saved.Path, nil
}

// pruneSnapshots waits for an upgrade that worked, or failed ones would push out
// the snapshot that a rollback needs.
func (s Installation) pruneSnapshots(ctx context.Context) {
	if saved, _ := s.readPrevious(); saved.Snapshot == "" {
		return
	}
	if _, err := s.keeper().Prune(ctx, snapshotName); err != nil {
		fmt.Fprintln(s.Out, "warning: older snapshots were not pruned:", err)
	}
}

func (s Installation) keeper() snapshot.Keeper {
	control := s.InUse().Control
	control.Snapshots.S3.Enable = false
	return snapshot.Keeper{Log: logging.New(s.Out, false), Control: &control, Node: s.State.NodeName}
}
