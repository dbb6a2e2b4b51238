package child

import (
	"context"
	"net"
	"runtime"

	"k8s.io/client-go/informers"

	"knarr/internal/controlplane/rollout"
	"knarr/internal/controlplane/servers"
	"knarr/internal/node/selfupgrade"
	"knarr/internal/protocol/tunnel"
	"knarr/internal/protocol/upgradejob"
	"knarr/internal/release/version"
)

// upgradeHost is this host's side of an upgrade of the cluster. The control plane serves it
// on a server, which may have no node, and the node child on an agent.
func (p *process) upgradeHost() selfupgrade.Host {
	return selfupgrade.New(&p.Node, p.ControlFor(p.role()))
}

// resumeUpgrade comes before all else, so that a new version which never gets further is still rolled back.
func (p *process) resumeUpgrade() {
	if err := p.upgradeHost().Resume(); err != nil {
		p.log.Warn("cannot go on with this host's upgrade: " + err.Error())
	}
}

// agentServices are those that an agent's tunnels answer by themselves.
func (p *process) agentServices() tunnel.Services {
	return tunnel.Services{upgradejob.Service: p.upgradeHost().Serve}
}

// dialUpgrade connects to this server, or to an agent that has a tunnel to it.
func (c *plane) dialUpgrade(host string) (net.Conn, error) {
	if host != c.name() {
		return c.router.DialService(host, upgradejob.Service)
	}
	near, far, err := tunnel.Pair()
	if err == nil {
		go c.upgradeHost().Serve(c.components.ctx, far)
	}
	return near, err
}

func (c *plane) rollOut(ctx context.Context, shared informers.SharedInformerFactory) error {
	return rollout.Controller{
		Log: c.log, API: c.api, Client: c.client, Control: &c.Control, Vault: c.vault,
		Self: c.name(), Nearby: c.dialUpgrade,
		Servers: func() []servers.Server {
			if c.roster != nil {
				return c.roster.View().Servers
			}
			return []servers.Server{
				{Name: c.name(), Version: version.Number(), Arch: runtime.GOARCH, Agentless: c.Control.DisableAgent},
			}
		},
	}.Run(ctx, shared)
}
