package config

import (
	"fmt"
	"net/netip"
	"slices"
)

const (
	// NoMulticastInterface in Node.MulticastInterfaces keeps pods' multicast off all LANs.
	NoMulticastInterface = "none"
	// MaxMulticastInterfaces limits Node.MulticastInterfaces.
	MaxMulticastInterfaces = 16
	// MulticastTunnelPort is the UDP port that a node with multicast closes to all but that tunnel.
	MulticastTunnelPort = 8474
)

func (v validator) multicast(c *Control, node *Node) {
	exclude := func(reason string, given isSet) { v.exclude("multicast", c.Features.Multicast, reason, given) }
	exclude("it needs knarr's own pod network", isSet{"flannel-backend": c.FlannelBackend == FlannelBackendNone})
	exclude("only IPv4 multicast is carried, so add an IPv4 range",
		isSet{"cluster-cidr": !slices.ContainsFunc(firstAddresses(c.ClusterIPRanges), netip.Addr.Is4)})
	exclude(fmt.Sprintf("multicast needs UDP port %d for itself, so choose another", MulticastTunnelPort), isSet{
		"flannel-port": c.Flannel.Port == MulticastTunnelPort, "flannel-port-v6": c.Flannel.PortV6 == MulticastTunnelPort,
	})
	exclude("a rootless node cannot take part", isSet{"rootless": node.AgentConfig.Rootless && !c.DisableAgent})
}

// multicastInterfaces applies to agents too.
func (v validator) multicastInterfaces(node *Node) {
	const option = "multicast-interfaces"
	switch names := node.MulticastInterfaces; {
	case len(names) > 1 && slices.Contains(names, NoMulticastInterface):
		v.report(option+" has both none and an interface; the entries in files and flags add up", option)
	case len(names) > MaxMulticastInterfaces:
		v.report(fmt.Sprintf("%s takes at most %d interfaces", option, MaxMulticastInterfaces), option)
	}
}
