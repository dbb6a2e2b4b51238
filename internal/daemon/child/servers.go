package child

import (
	"cmp"
	"context"
	"errors"
	"time"

	"k8s.io/client-go/informers"

	"knarr/internal/controlplane/servers"
	"knarr/internal/daemon/supervisor"
	"knarr/internal/host/runstate"
	"knarr/internal/store/datastore"
	"knarr/pkg/cluster"
)

// startHighAvailability runs what a server needs where there may be several.
func (c *plane) startHighAvailability() (err error) {
	c.roster, err = servers.Watch(c.components.ctx, c.client)
	if err != nil {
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

func (c *plane) serverNames() []string {
	if c.roster == nil {
		return []string{c.name()}
	}
	return servers.Names(c.roster.View().Servers)
}

func (c *plane) removeServer(ctx context.Context, server servers.Server) error {
	return cluster.RemoveServer(ctx, c.vault, &c.Control, server)
}

// announce records this server, unless the others have removed it during this run.
func (c *plane) announce(ctx context.Context, self servers.Server) error {
	if err := c.noteRemoval(ctx); err != nil {
		return err
	}
	if err := servers.Announce(ctx, c.client, self); err != nil {
		return err
	}
	return runstate.ServerAnnounced.Set("")
}

// noteRemoval leaves the cluster if the others have removed this server. Embedded
// etcd tells a member so, but an external datastore lets any server stay.
func (c *plane) noteRemoval(ctx context.Context) error {
	if !runstate.ServerAnnounced.IsSet() || c.vault.Store.Kind == datastore.EmbeddedEtcd {
		return nil
	}
	retired, err := servers.WasRetired(ctx, c.client, c.name())
	if err != nil || !retired {
		return err
	}
	return leaveCluster("the other servers have removed this one")
}
