package child

import (
	"cmp"
	"context"
	"errors"
	"time"

	"k8s.io/client-go/informers"

	"knarr/internal/controlplane/servers"
	"knarr/internal/daemon/supervisor"
	"knarr/pkg/cluster"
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

func (c *plane) removeServer(ctx context.Context, server servers.Server) error {
	return cluster.RemoveServer(ctx, c.vault, &c.Control, server)
}
