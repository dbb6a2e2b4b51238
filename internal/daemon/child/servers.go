package child

import (
	"cmp"
	"context"
	"errors"
	"time"

	"k8s.io/client-go/informers"

	"knarr/internal/controlplane/servers"
	"knarr/internal/daemon/supervisor"
	"knarr/internal/store/datastore"
	"knarr/internal/store/etcd"
	"knarr/internal/store/vault"
)

// startAmongOthers runs what a server needs where there may be several.
func (c *plane) startAmongOthers() (err error) {
	if c.roster, err = servers.Watch(c.components.ctx, c.client); err != nil {
		return err
	}
	c.components.start("roster", func(ctx context.Context) error {
		if err := c.roster.Stay(ctx, c.log, c.name()); !errors.Is(err, servers.ErrRetired) {
			return err
		}
		return cmp.Or[error](c.noteRemoval(ctx), supervisor.Outdated{Reason: servers.ErrRetired.Error()})
	})
	c.components.start("election", func(ctx context.Context) error {
		return servers.WhileElected(ctx, c.client, c.name(), func(term context.Context) error {
			c.log.Info("this server now runs knarr's controllers")
			elected := newGroup(term)
			c.startSingletons(elected, informers.NewSharedInformerFactory(c.client, 0))
			return elected.finish(nil, time.Second)
		})
	})
	return nil
}

func (c *plane) serverNames() (names []string) {
	if c.roster == nil {
		return []string{c.name()}
	}
	for _, server := range c.roster.View().Servers {
		names = append(names, server.Name)
	}
	return names
}

// release takes a server out of etcd and out of the vault.
func (c *plane) release(ctx context.Context, server servers.Server) error {
	if c.vault.Store.Kind == datastore.EmbeddedEtcd {
		if err := (etcd.Members{Client: c.vault.Store.Client}).Remove(ctx, &c.Control, server.Name, server.PeerURL); err != nil {
			return err
		}
	}
	_, err := c.vault.Update(ctx, func(state *vault.State) error {
		delete(state.Settings.Given, server.ID)
		delete(state.Encryption.Loaded, server.Name)
		return nil
	})
	return err
}
