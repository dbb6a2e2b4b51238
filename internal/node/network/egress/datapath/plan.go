// Package datapath is what the kernel of one node does for egress addresses.
//
// A selected pod's packet to the outside gets its Egress's ID as a mark. If the node holds the address, it
// translates the source. Otherwise the mark routes the packet into a vxlan tunnel to the holder, whose header
// carries the mark along. The holder therefore needs to know no other node's pods. The tunnel runs between the
// nodes' addresses in the pod network, so it works over any backend. Last of all, a rule drops each marked packet
// that has neither entered the tunnel nor got the right source, whatever the state of the routes.
package datapath

import (
	"net/netip"
	"slices"

	"knarr/internal/node/network/firewall"
)

const (
	// A mark is markFlag with an ID. vxlan carries only the low 16 bits, of which Kubernetes has the top three.
	markFlag, markMask = 0x1000, 0x1fff
	// replyMark routes the answers from the holder back into the tunnel.
	replyMark = markFlag
	// Unselected takes the place of an ID for a pod that has no Egress.
	Unselected = 0
	// Blocked takes the place of an ID for a pod whose Egress has none yet.
	Blocked = 0xfff

	// TunnelPort is the tunnel's UDP port.
	TunnelPort = 8473
	podBridge  = firewall.PodBridge
)

// Plan is all that one node should do. Its lists are sorted.
type Plan struct {
	// Cluster are the pod ranges.
	Cluster []netip.Prefix
	// Nodes are the hosts' addresses, and API the cluster IPs of the Service kubernetes. Neither is outside.
	Nodes, API []netip.Addr
	// Own and Peers are empty in a plan that only holds new pods back.
	Own   Subnets
	Peers []Subnets
	// Pods has the ID for each known pod. No other pod reaches the outside.
	Pods  map[netip.Addr]uint16
	Exits []Exit
}

// Subnets are the pod subnets of one node.
type Subnets []netip.Prefix

// Exit is one Egress.
type Exit struct {
	ID      uint16
	Except  []netip.Prefix
	Sources []Source
}

// Source is an Egress's address in one IP family.
type Source struct {
	Address netip.Addr
	// Here says that this node holds it. Otherwise Via is the holder's end of the tunnel, if there is a holder.
	Here bool
	Via  netip.Addr
}

// TunnelEnd is the node's address on its pod bridge. IPv4 is preferred for its shorter header.
func (s Subnets) TunnelEnd() netip.Addr {
	if len(s) == 0 {
		return netip.Addr{}
	}
	return slices.MinFunc(s, func(a, b netip.Prefix) int { return a.Addr().Compare(b.Addr()) }).Addr().Next()
}

func (e Exit) mark() uint32 { return markFlag | uint32(e.ID) }

// inside are the ranges that never count as outside. A link-local address, such as
// that of a cloud's metadata, would be another machine's at the holder.
func (p Plan) inside() []netip.Prefix {
	ranges := slices.Clone(p.Cluster)
	for _, text := range []string{"169.254.0.0/16", "224.0.0.0/4", "255.255.255.255/32", "fe80::/10", "ff00::/8"} {
		ranges = append(ranges, netip.MustParsePrefix(text))
	}
	return ranges
}

func contains(ranges []netip.Prefix, address netip.Addr) bool {
	return slices.ContainsFunc(ranges, func(one netip.Prefix) bool { return one.Contains(address) })
}

func (p Plan) exitsByID() map[uint16]Exit {
	exits := map[uint16]Exit{}
	for _, exit := range p.Exits {
		exits[exit.ID] = exit
	}
	return exits
}

// usedHere returns the Exits that select a pod of this node.
func (p Plan) usedHere() []Exit {
	used := map[uint16]bool{}
	for _, id := range p.Pods {
		used[id] = true
	}
	return slices.DeleteFunc(slices.Clone(p.Exits), func(exit Exit) bool { return !used[exit.ID] })
}
