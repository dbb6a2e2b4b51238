package cluster

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"knarr/internal/base/atomicfile"
	"knarr/internal/store/datastore"
	"knarr/internal/store/etcd"
	"knarr/internal/store/snapshot"
	"knarr/internal/store/vault"
	"knarr/pkg/daemons/config"
)

// resetFlag keeps a service that has --cluster-reset from resetting at each restart.
func resetFlag(control *config.Control) string {
	return filepath.Join(control.Datastore.Dir, "reset-flag")
}

// Reset carries out Control.ClusterReset. With no snapshot given it restores one
// of this member's own data, which also shuts out the old members.
func Reset(ctx context.Context, member etcd.Member) error {
	log, control, path := member.Log, member.Control, member.Control.ClusterResetRestorePath
	if atomicfile.Exists(resetFlag(control)) {
		return fmt.Errorf("the cluster has been reset already: start without --cluster-reset. To reset again, remove %s", resetFlag(control))
	}
	if path == "" {
		if !etcd.HasData(control) {
			return errors.New("this server has no embedded etcd to reset: to restore a snapshot, add --cluster-reset-restore-path")
		}
		err := member.Alone(ctx, filepath.Join(datastore.EtcdDir(control), stagingName), func(store *datastore.Store) error {
			keeper := snapshot.Keeper{Log: log, Control: control, Node: member.Name}
			saved, err := keeper.Save(ctx, vault.Vault{Store: store, Key: vault.SavedKey(control)}, "before-reset")
			if err == nil {
				path = saved.Path
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	if err := Restore(ctx, log, control, path); err != nil {
		return err
	}
	log.Info("now start without --cluster-reset")
	return atomicfile.Write(resetFlag(control), nil, 0o600)
}
