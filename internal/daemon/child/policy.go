package child

import (
	"knarr/internal/base/kubeclient"
	"knarr/internal/base/logging"
	"knarr/internal/node/network/netpol"
)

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
	enforcer, err := netpol.Start(components.ctx, log, client, agent.NetworkPolicyAuditLog)
	if err == nil {
		components.start(name, enforcer.Run)
	}
	return err
}
