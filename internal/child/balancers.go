package child

import (
	"knarr/internal/kubeclient"
	"knarr/internal/logging"
	"knarr/internal/node/balancers"
	"knarr/internal/node/firewall"
	"knarr/pkg/daemons/config"
)

func (p *process) followBalancers(components *group) error {
	const name = "servicelb"
	agent := &p.Node.AgentConfig
	disabled := p.Control.Disabled(config.AddonServiceLB)
	if p.Joined != nil {
		disabled = p.Joined.DisableServiceLB
	}
	if disabled {
		return firewall.RemoveNodePorts(components.ctx)
	}
	client, err := kubeclient.New(agent.KubeConfigKubelet)
	if err != nil {
		return err
	}
	follower, err := balancers.Start(components.ctx, logging.For(p.log, name), client, agent, p.Traits.PacketFilter)
	if err == nil {
		components.start(name, follower.Run)
	}
	return err
}
