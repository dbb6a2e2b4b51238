package launch

import (
	"fmt"
	"net/netip"
	"slices"

	"knarr/internal/host"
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

// nodeAddresses returns the node's present address in each of the cluster's IP
// families. node holds only those that the user gave.
func nodeAddresses(node *config.Node) ([]netip.Addr, error) {
	given := node.AgentConfig.NodeIPs
	var addresses []netip.Addr
	for _, pods := range node.AgentConfig.ClusterCIDRs {
		if i := slices.IndexFunc(given, func(addr netip.Addr) bool { return addr.Is4() == pods.Addr().Is4() }); i >= 0 {
			if _, err := host.InterfaceOf(given[i]); err != nil {
				return nil, err
			}
			addresses = append(addresses, given[i])
			continue
		}
		detected, err := host.NodeAddress(pods)
		if err != nil {
			return nil, err
		}
		addresses = append(addresses, detected)
	}
	return addresses, nil
}
