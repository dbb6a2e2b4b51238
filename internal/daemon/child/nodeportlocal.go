package child

import (
	"knarr/internal/base/logging"
	"knarr/internal/node/network/podports"
)

// startNodePortLocal must come before the kubelet, which could give a new pod the address that an old rule leads to.
func (p *process) startNodePortLocal(components *group) error {
	const name = "node-port-local"
	log := logging.For(p.log, name)
	wanted := p.Node.Features.NodePortLocalRange != ""
	if wanted && p.Node.AgentConfig.Rootless {
		log.Warn("pods here get no node ports, since the host does not forward those to a rootless node")
	}
	if !wanted || p.Node.AgentConfig.Rootless {
		return podports.Remove(components.ctx, log, &p.Node, p.Traits.PacketFilter)
	}
	keeper, err := podports.Start(components.ctx, log, &p.Node, p.Traits.PacketFilter)
	if err == nil {
		components.start(name, keeper.Run)
	}
	return err
}
