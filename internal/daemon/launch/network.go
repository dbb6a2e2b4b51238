package launch

import (
	"fmt"
	"net/netip"
	"slices"

	"knarr/pkg/daemons/config"
)

// checkNetwork refuses settings that this host's pod network cannot have.
func checkNetwork(node *config.Node) error {
	agent := node.AgentConfig
	for _, addr := range agent.NodeIPs {
		if !slices.ContainsFunc(agent.ClusterCIDRs, func(pods netip.Prefix) bool { return pods.Addr().Is4() == addr.Is4() }) {
			return fmt.Errorf("--node-ip %s is in an IP family that the cluster's pod ranges %s lack: remove it", addr, agent.ClusterCIDRs)
		}
	}
	return nil
}
