package launch

import (
	"context"
	"time"

	"knarr/internal/child"
	"knarr/internal/node/enroll"
	"knarr/internal/options"
	"knarr/internal/retry"
	"knarr/internal/supervisor"
)

// Agent runs a node of another host's cluster until ctx ends.
func Agent(ctx context.Context, cfg *options.Config) error {
	return start(ctx, cfg, "agent", []string{"agent"}, (*launcher).agent)
}

func (l *launcher) agent(ctx context.Context) error {
	node := &l.spec.Node
	err := retry.Until(ctx, l.log, "the server", func() error {
		client, err := enroll.Connect(ctx, node)
		if err != nil {
			return err
		}
		settings, err := client.Settings(ctx)
		if err == nil {
			settings.ApplyTo(node)
		}
		return err
	})
	if err != nil {
		return err
	}
	if err := l.identifyNode(ctx); err != nil {
		return err
	}
	return l.supervise(ctx, []supervisor.Child{
		l.child(child.Containerd, 2*time.Second),
		l.child(child.Node, 2*time.Second, child.Containerd),
	}, "")
}
