package child

import (
	"knarr/internal/base/kubeclient"
	"knarr/internal/base/logging"
	"knarr/internal/node/network/multicast"
)

func (p *process) startMulticast(components *group) error {
	const name = "multicast"
	log := logging.For(p.log, name)
	if !p.Node.Features.Multicast {
		// A server has said so with its other unused options.
		if p.Joined != nil && len(p.Node.MulticastInterfaces) > 0 {
			log.Warn("--multicast-interfaces has no effect: the servers lack --multicast")
		}
		return multicast.Remove(components.ctx, log, &p.Node)
	}
	client, err := kubeclient.New(p.Node.AgentConfig.KubeConfigK3sController)
	if err != nil {
		return err
	}
	relay, err := multicast.New(components.ctx, log, &p.Node, client)
	if components.ctx.Err() != nil {
		return components.ctx.Err()
	}
	if err != nil {
		// The node's other work does not depend on it.
		log.Warn("multicast stays among the pods of this node: " + err.Error())
		return multicast.Remove(components.ctx, log, &p.Node)
	}
	components.start(name, relay.Run)
	return nil
}
