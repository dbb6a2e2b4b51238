package cluster

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"path/filepath"

	"go.uber.org/zap"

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

// Reset carries out --cluster-reset. Given no snapshot, it takes one of this server's
// embedded etcd and restores that, which shuts out the old members.
func Reset(ctx context.Context, log *slog.Logger, etcdLog *zap.Logger, control *config.Control, nodeName string) error {
	if atomicfile.Exists(resetFlag(control)) {
		return fmt.Errorf("the cluster has been reset already: "+
			"start without --cluster-reset. To reset again, remove %s", resetFlag(control))
	}
	path := control.ClusterResetRestorePath
	if path == "" {
		loopback := netip.AddrFrom4([4]byte{127, 0, 0, 1})
		saved, err := saveOwnData(ctx, etcd.Member{
			Log: log, Zap: etcdLog, Control: control, Name: nodeName, Address: loopback,
		})
		if err != nil {
			return err
		}
		path = saved.Path
	}
	if err := Restore(ctx, log, control, path); err != nil {
		return err
	}
	log.Info("now start without --cluster-reset")
	return atomicfile.Write(resetFlag(control), nil, 0o600)
}

// saveOwnData takes a snapshot of a member that has no quorum.
func saveOwnData(ctx context.Context, member etcd.Member) (saved *snapshot.Archive, err error) {
	control := member.Control
	if !etcd.HasData(control) {
		return nil, errors.New("this server has no embedded etcd to reset: " +
			"to restore a snapshot, add --cluster-reset-restore-path")
	}
	staging := filepath.Join(datastore.EtcdDir(control), stagingName)
	err = member.Alone(ctx, staging, func(store *datastore.Store) (err error) {
		keeper := snapshot.Keeper{Log: member.Log, Control: control, Node: member.Name}
		saved, err = keeper.Save(ctx, vault.Vault{Store: store, Key: vault.SavedKey(control)}, "before-reset")
		return err
	})
	return saved, err
}
