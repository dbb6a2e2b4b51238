package child

import (
	"context"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"knarr/internal/base/args"
	"knarr/internal/base/kubeclient"
	"knarr/internal/base/logging"
	"knarr/internal/base/retry"
	"knarr/internal/base/wakeup"
	"knarr/internal/host"
	"knarr/internal/node/network/egress"
	"knarr/internal/node/network/firewall"
	"knarr/internal/node/network/flannel"
	"knarr/internal/node/network/netpol"
	"knarr/internal/node/runtime/podrepair"
)

// podNetwork is what start-up needs to know of flannel.
type podNetwork struct {
	backend string
	ports   []int
	up      chan struct{}
}

func (p *process) prepareHostNetwork() error {
	agent := p.Node.AgentConfig
	host.LoadModules("br_netfilter", "nf_conntrack")
	for _, nodeIP := range agent.NodeIPs {
		if err := host.EnableForwarding(nodeIP); err != nil {
			return err
		}
	}
	added, err := p.routeServices()
	if added {
		p.log.Info("no default route: added a route to the Service range " + args.List(agent.ServiceCIDRs))
	}
	return err
}

func (p *process) routeServices() (added bool, err error) {
	agent := p.Node.AgentConfig
	for _, services := range agent.ServiceCIDRs {
		routed, err := host.RouteServices(services, host.InFamily(agent.NodeIPs, services))
		if err != nil {
			return added, err
		}
		added = added || routed
	}
	return added, nil
}

// keepServices restores what Services and host ports need with any pod network.
func (p *process) keepServices(components *group) {
	components.start("service-route", func(ctx context.Context) error {
		changed := wakeup.New()
		if err := host.WatchNetwork(ctx, changed.Raise); err != nil {
			return err
		}
		for changed.Await(ctx) && retry.Pause(ctx, time.Second) {
			// This fails while the interface is away, and its return is an event.
			_, _ = p.routeServices()
		}
		return nil
	})
	components.start("host-ports", func(ctx context.Context) error {
		return firewall.KeepHostPorts(ctx, logging.For(p.log, "firewall"), p.Traits.PacketFilter)
	})
}

// startPodNetwork must come before the kubelet, whose pods could send in plain text.
func (p *process) startPodNetwork(components *group) (podNetwork, error) {
	if p.Node.NoFlannel {
		return podNetwork{}, flannel.Remove(components.ctx, &p.Node)
	}
	client, err := kubeclient.New(p.Node.AgentConfig.KubeConfigK3sController)
	if err != nil {
		return podNetwork{}, err
	}
	rules, err := firewall.New(components.ctx, logging.For(p.log, "firewall"), p.Traits.PacketFilter)
	if err != nil {
		return podNetwork{}, err
	}
	network, err := flannel.Prepare(logging.For(p.log, "flannel"), &p.Node, p.Traits.PacketFilter, client, rules)
	if err != nil {
		return podNetwork{}, err
	}
	up := make(chan struct{})
	components.start("firewall", rules.Keep)
	components.start("flannel", func(ctx context.Context) error {
		return network.Run(ctx, sync.OnceFunc(func() { close(up) }))
	})
	return podNetwork{network.Backend(), network.UDPPorts(), up}, nil
}

// startEgress must come before the pod network's rules, which would give any pod the node's address.
func (p *process) startEgress(components *group, pods *podrepair.Keeper) error {
	const name = "egress"
	log := logging.For(p.log, name)
	if p.Node.NoFlannel {
		return egress.Remove(components.ctx, log, &p.Node)
	}
	router, err := egress.Start(components.ctx, log, &p.Node, p.addresses)
	if err == nil {
		pods.GuardNetwork(func(pod types.NamespacedName) error { return router.Admit(components.ctx, pod) })
		components.start(name, router.Run)
	}
	return err
}

// startPolicy must come before the kubelet, which could start a pod unguarded.
func (p *process) startPolicy(components *group) error {
	const name = "network-policy"
	agent, log := &p.Node.AgentConfig, logging.For(p.log, name)
	if agent.DisableNPC {
		if agent.NetworkPolicyAuditLog != "" {
			log.Warn("--network-policy-audit-log has nothing to record: the server has --disable-network-policy")
		}
		return netpol.Disable(components.ctx)
	}
	client, err := kubeclient.New(agent.KubeConfigK3sController)
	if err != nil {
		return err
	}
	enforcer, err := netpol.Start(components.ctx, log, client, agent.NetworkPolicyAuditLog, p.Node.Features.Multicast)
	if err != nil {
		return err
	}
	if p.Node.Features.Flows.Enabled {
		p.denials = enforcer.WatchDenials()
	}
	components.start(name, enforcer.Run)
	return nil
}
