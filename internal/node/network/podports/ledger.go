package podports

import (
	"net/netip"
	"slices"

	"knarr/internal/host"
	"knarr/internal/node/network/firewall"
	"knarr/internal/node/network/localpods"
)

// lease is a want that has its node port.
type lease struct {
	want
	NodePort int
}

// ledger outlasts a reboot. Its lists are replaced, and never changed in place.
type ledger struct {
	Leases []lease
	// Last is the port that was given out last. Going on from there leaves a freed port unused for as
	// long as possible, since a load balancer may not have noticed yet.
	Last int
}

// ownership says whether a lease's pod has an address.
type ownership func(lease, netip.Addr) bool

func everyAddress(lease, netip.Addr) bool { return true }

func ownedIn(attached localpods.ByAddress) ownership {
	return func(l lease, address netip.Addr) bool {
		owner := attached[address]
		return owner.NamespacedName == l.Pod && (owner.UID == "" || owner.UID == l.RuntimeUID)
	}
}

func (l ledger) forwards(nodeIPs []netip.Addr, owns ownership) (forwards []firewall.Forward) {
	for _, one := range l.Leases {
		for _, address := range one.Addresses {
			pod := host.SingleIP(address)
			nodeIP := host.InFamily(nodeIPs, pod)
			if !nodeIP.IsValid() || !owns(one, address) || !slices.Contains([]string{"tcp", "udp"}, one.Protocol) {
				continue
			}
			forwards = append(forwards, firewall.Forward{
				Protocol: one.Protocol, Port: uint16(one.NodePort), To: []netip.Prefix{host.SingleIP(nodeIP)},
				From: []netip.Prefix{netip.PrefixFrom(address, 0).Masked()},
				// A pod would refuse a packet from its own address.
				Masquerade: pod, Targets: []netip.AddrPort{netip.AddrPortFrom(address, uint16(one.PodPort))},
			})
		}
	}
	return forwards
}
