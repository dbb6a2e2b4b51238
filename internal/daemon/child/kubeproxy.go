package child

import (
	"context"
	"errors"
	"os"

	"knarr/internal/base/atomicfile"
	"knarr/internal/host"
	"knarr/internal/host/datadir"
	"knarr/internal/node/daemonargs"
	"knarr/internal/node/network/firewall"
	"knarr/internal/upstream"
)

// kubeProxyMark tells the rules of knarr's kube-proxy from those of one that the user runs.
const kubeProxyMark = datadir.RunDir + "/kube-proxy"

func (p *process) startKubeProxy(components *group) error {
	// This comes first, or kube-proxy would open a restricted NodePort to everyone.
	if err := p.followBalancers(components); err != nil {
		return err
	}
	agent := &p.Node.AgentConfig
	arguments := daemonargs.KubeProxy(agent, p.Traits)
	if agent.DisableKubeProxy {
		if len(agent.ExtraKubeProxyArgs) > 0 {
			p.log.Warn("--kube-proxy-arg has no effect: the servers have --disable-kube-proxy")
		}
		return p.removeServiceRules(components.ctx, arguments)
	}
	proxy, err := upstream.NewKubeProxy(arguments)
	if err := errors.Join(err, atomicfile.Write(kubeProxyMark, nil, 0o600)); err != nil {
		return err
	}
	components.start(upstream.KubeProxyName, proxy)
	if p.Traits.PacketFilter == host.NFTables {
		components.start("firewall", func(ctx context.Context) error { return firewall.AwaitLostServices(ctx, agent.ServiceCIDRs) })
	}
	return nil
}

func (p *process) removeServiceRules(ctx context.Context, arguments []string) error {
	if !atomicfile.Exists(kubeProxyMark) {
		return nil
	}
	cleanUp, err := upstream.NewKubeProxy(append(arguments, "--cleanup"))
	if err != nil {
		return err
	}
	// It also tries the modes that this host has no programs for.
	if err := cleanUp(ctx); err != nil {
		p.log.Warn("some of kube-proxy's rules may stay until a reboot: " + err.Error())
	}
	return os.Remove(kubeProxyMark)
}
