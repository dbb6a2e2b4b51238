package child

import (
	"errors"

	"knarr/internal/base/kubeclient"
	"knarr/internal/base/logging"
	"knarr/internal/node/network/balancers"
	"knarr/pkg/daemons/config"
)

func (p *process) followBalancers(components *group) error {
	const name = "servicelb"
	agent := &p.Node.AgentConfig
	disabled := p.Control.Disabled(config.AddonServiceLB)
	if p.Joined != nil {
		disabled = p.Joined.DisableServiceLB
	}
	asNode, nodeErr := kubeclient.New(agent.KubeConfigKubelet)
	asProxy, proxyErr := kubeclient.New(agent.KubeConfigKubeProxy)
	if err := errors.Join(nodeErr, proxyErr); err != nil {
		return err
	}
	follower, err := balancers.Start(components.ctx, logging.For(p.log, name), balancers.Config{
		Node: &p.Node, Filter: p.Traits.PacketFilter, AsNode: asNode, AsProxy: asProxy, DisableServiceLB: disabled,
	})
	if err == nil && follower != nil {
		components.start(name, follower.Run)
	}
	return err
}
