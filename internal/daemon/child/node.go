package child

import (
	"context"
	"fmt"

	logsapi "k8s.io/component-base/logs/api/v1"

	"knarr/internal/base/retry"
	"knarr/internal/daemon/metrics"
	"knarr/internal/host"
	"knarr/internal/node/daemonargs"
	"knarr/internal/node/network/balancers"
	"knarr/internal/node/network/flannel"
	"knarr/internal/node/network/resolver"
	"knarr/internal/node/runtime/podrepair"
	"knarr/internal/node/volumes"
	"knarr/internal/protocol/holders"
	"knarr/internal/protocol/join"
	"knarr/internal/upstream"
)

// node ends with no grace: its components keep their state in the kernel and
// in containerd, and must leave it as it is.
func (p *process) node(ctx context.Context) error {
	components := newGroup(p.keepAddresses(ctx, holders.Nodes(), p.Node.AgentConfig.KubeConfigKubeProxy))
	defer p.addresses.Leave()
	metrics.ForHost(&p.Config, p.role())
	return components.finish(p.startNode(components, p.guardPods()), 0)
}

func (p *process) startNode(components *group, pods *podrepair.Keeper) error {
	ctx, agent := components.ctx, &p.Node.AgentConfig
	if p.Joined == nil {
		if err := p.takeServerSecrets(); err != nil {
			return err
		}
	}
	if err := p.prepareHostNetwork(); err != nil {
		return retry.Permanent(err)
	}
	own, err := p.join(components)
	if err != nil {
		return err
	}
	if err := p.chooseResolver(components); err != nil {
		return err
	}
	if err := p.adoptExternalRuntime(components); err != nil {
		return err
	}
	if err := p.startEgress(components, pods); err != nil {
		return err
	}
	network, err := p.startPodNetwork(components)
	if err != nil {
		return err
	}
	p.keepServices(components)
	volumes.ProtectAll(p.log, &p.Node)
	components.start("volumes", func(ctx context.Context) error { return volumes.Serve(ctx, &p.Node) })
	if err := p.forwardPorts(components, network.ports); err != nil {
		return err
	}
	if err := p.startPolicy(components); err != nil {
		return err
	}
	if err := p.startNetworkFeatures(components); err != nil {
		return err
	}
	if err := p.findImagePeers(components); err != nil {
		return err
	}
	if err := p.startKubelet(components, pods, own); err != nil {
		return err
	}

	if err := own.AwaitRegistered(ctx); err != nil {
		return err
	}
	ports := balancers.FindOwnPorts(network.ports)
	for _, port := range p.Node.SharingPorts() {
		ports[join.PortOf(port, "TCP")] = "shared images"
	}
	if err := own.Publish(ctx, &p.Node.AgentConfig, ports); err != nil {
		return err
	}
	if err := p.startKubeProxy(components); err != nil {
		return err
	}
	if err := p.watchForNewCAs(components, own); err != nil {
		return err
	}
	if !agent.CNIPlugin {
		if err := flannel.Withdraw(ctx, p.log, own.client, agent.NodeName); err != nil {
			return err
		}
		p.stages.Done("node %s is registered; it is Ready once a CNI configuration is in %s",
			agent.NodeName, agent.CNIConfDir)
		p.ready()
		return nil
	}
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-network.up:
	}
	if err := own.AwaitReady(ctx); err != nil {
		return err
	}
	p.stages.Done("node %s is Ready at %s (%s, %s)", agent.NodeName, agent.NodeIP, network.backend, p.Traits.PacketFilter)
	p.ready()
	return nil
}

func (p *process) chooseResolver(components *group) error {
	if p.Node.AgentConfig.ResolvConf != "" {
		return nil
	}
	path, relay, err := resolver.Choose(&p.Node)
	p.Node.AgentConfig.ResolvConf = path
	if err == nil && relay.IsValid() {
		p.log.Info(fmt.Sprintf("pods cannot reach this host's resolver: relaying their queries to it through %s", relay))
		components.start("dns-relay", func(ctx context.Context) error { return resolver.Serve(ctx, relay) })
	}
	return err
}

func (p *process) startKubelet(components *group, pods *podrepair.Keeper, own *ownNode) error {
	logs := logsapi.LoggingConfiguration{
		Format: upstream.KubeletLogFormat, Verbosity: logsapi.VerbosityLevel(p.Log.Verbosity),
	}
	err := daemonargs.WriteKubeletFiles(&p.Node, daemonargs.KubeletDefaults(&p.Node, p.Traits, logs))
	if err != nil {
		return retry.Permanent(err)
	}
	run, err := upstream.NewKubelet(daemonargs.Kubelet(&p.Node, p.Traits))
	if err != nil {
		return err
	}
	if err := upstream.ObserveRuntime(daemonargs.RuntimeSocket(&p.Node.AgentConfig)); err != nil {
		return err
	}
	// The kubelet exits if its runtime is away, as it is while being restarted.
	err = retry.Until(components.ctx, p.log, "the container runtime", func() error {
		return host.SocketAnswers(p.Node.AgentConfig.RuntimeSocket)
	})
	if err == nil {
		err = p.repairPods(components.ctx, pods)
	}
	if err == nil {
		err = p.watchKubelet(components)
	}
	if err == nil {
		components.start("pods", func(ctx context.Context) error {
			return pods.Run(ctx, podrepair.Node{Name: own.name, Client: own.client})
		})
		components.start("kubelet", run)
	}
	return err
}
