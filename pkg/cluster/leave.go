package cluster

import (
	"context"
	"fmt"

	"knarr/internal/controlplane/servers"
	"knarr/internal/store/datastore"
	"knarr/internal/store/etcd"
	"knarr/internal/store/vault"
	"knarr/pkg/daemons/config"
)

// RemoveServer takes another server out of embedded etcd, and forgets its settings.
func RemoveServer(ctx context.Context, v vault.Vault, control *config.Control, server servers.Server) error {
	if v.Store.Kind == datastore.EmbeddedEtcd {
		members := etcd.Members{Client: v.Store.Client}
		if err := members.Remove(ctx, control, server.Name, server.PeerURL); err != nil {
			return err
		}
	}
	_, err := v.Update(ctx, func(state *vault.State) error {
		delete(state.Settings.Given, server.ID)
		delete(state.Encryption.Loaded, server.Name)
		return nil
	})
	return err
}

// Removed is the error of a server whose etcd member is gone.
func Removed(control *config.Control) error {
	return fmt.Errorf("%w. To join again, move %s away and start with --server",
		etcd.ErrRemoved, datastore.EtcdDir(control))
}
