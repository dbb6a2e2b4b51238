package child

import (
	"context"

	"knarr/internal/base/kubeclient"
	"knarr/internal/base/logging"
)

func (p *process) forwardPorts(components *group, podNetwork []int) error {
	agent := &p.Node.AgentConfig
	if !agent.Rootless {
		return nil
	}
	if !p.Node.Flannel.ExternalIP || len(agent.NodeExternalIPs) == 0 {
		podNetwork = nil
		if p.Joined != nil {
			p.log.Warn("pods here cannot reach those of other nodes: give this node --node-external-ip, and the servers --flannel-external-ip")
		}
	}
	// Of the node's identities, this one may list Services.
	client, err := kubeclient.New(agent.KubeConfigKubeProxy)
	if err == nil {
		components.start("ports", func(ctx context.Context) error {
			return p.HostPorts.ForwardServices(ctx, logging.For(p.log, "rootless"), client, agent.NodeIP, podNetwork)
		})
	}
	return err
}
