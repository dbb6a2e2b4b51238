package metrics

import (
	"context"

	"knarr/internal/controlplane/credentials"
	"knarr/internal/host/runstate"
	"knarr/internal/options"
)

// ForHost adds what servers and agents both have. Call it once in a process.
func ForHost(cfg *options.Config, role options.Role) {
	register("certificate_expiration_timestamp_seconds", "When a certificate on this host expires.", []string{"file"},
		func(_ context.Context, report sample) {
			for _, c := range credentials.Survey(&cfg.Node, cfg.ControlFor(role)) {
				report(float64(max(c.Expires.Unix(), 0)), c.Name)
			}
		})
	children := func(value func(runstate.Child) float64) func(context.Context, sample) {
		return func(_ context.Context, report sample) {
			for _, child := range runstate.Read().Children {
				report(value(child), child.Name)
			}
		}
	}
	register("child_restarts_total", "How often one of knarr's processes has ended unasked.", []string{"child"},
		children(func(c runstate.Child) float64 { return float64(c.Exits) }))
	register("child_ready", "Whether one of knarr's processes is up.", []string{"child"},
		children(func(c runstate.Child) float64 { return oneIf(c.Ready) }))
}

// ForUplink adds how a node's tunnels fare.
func ForUplink(losses func() int64) {
	register("tunnel_restarts_total", "How often this node has lost a tunnel to a server.", nil,
		func(_ context.Context, report sample) { report(float64(losses())) })
}
