package launch

import (
	"cmp"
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
	var addresses []netip.Addr
	for _, pods := range node.AgentConfig.ClusterCIDRs {
		addr, err := nodeAddress(node, pods)
		if err != nil {
			return nil, err
		}
		addresses = append(addresses, addr)
	}
	return addresses, nil
}

func nodeAddress(node *config.Node, pods netip.Prefix) (netip.Addr, error) {
	given := host.InFamily(node.AgentConfig.NodeIPs, pods)
	if given.IsValid() {
		if _, err := host.InterfaceOf(given); err != nil {
			return given, err
		}
	}
	if node.FlannelIface != "" {
		onInterface, err := host.AddressOn(node.FlannelIface, pods, given)
		return cmp.Or(given, onInterface), err
	}
	if given.IsValid() {
		return given, nil
	}
	return host.NodeAddress(pods)
}
