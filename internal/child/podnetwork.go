package child

import (
	"context"

	"knarr/internal/host"
	"knarr/internal/logging"
	"knarr/internal/node/flannel"
)

func (p *process) prepareNetwork() error {
	agent := p.Node.AgentConfig
	host.LoadModules("br_netfilter", "nf_conntrack")
	for _, nodeIP := range agent.NodeIPs {
		if err := host.EnableForwarding(nodeIP); err != nil {
			return err
		}
		for _, services := range agent.ServiceCIDRs {
			if services.Addr().Is4() != nodeIP.Is4() {
				continue
			}
			added, err := host.RouteServices(services, nodeIP)
			if err != nil {
				return err
			}
			if added {
				p.log.Info("no default route: added a route to the Service range " + services.String())
			}
		}
	}
	return nil
}

func (p *process) startPodNetwork(components *group, hasPodCIDR <-chan struct{}) {
	if !p.Node.NoFlannel {
		components.start("flannel", func(ctx context.Context) error {
			return flannel.Run(ctx, logging.For(p.log, "flannel"), &p.Node, p.Traits.PacketFilter, hasPodCIDR)
		})
	}
}
