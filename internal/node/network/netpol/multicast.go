package netpol

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"knarr/internal/node/network/firewall"
	"knarr/internal/node/network/localpods"
)

const (
	// linkLocalMulticast is what mDNS and the like send in IPv6.
	linkLocalMulticast = "ip6 saddr fe80::/10 ip6 daddr ff00::/8"
	relayedChain       = "chain relayed-"
)

// multicast is broadcast and multicast on the pod bridge. Such a packet's
// address does not say which pod a copy is for. The policy table therefore lets it
// pass, and the bridge table, which sees each copy's port, keeps it from isolated pods.
type multicast struct {
	// destinations has a match for each IP family, or none without pods on the bridge.
	destinations []string
	// devices are the ports of all known pods, and receivers of those not isolated for ingress.
	devices, receivers []string
	// senderMACs are those of the pods not isolated for egress.
	senderMACs []string
}

func newMulticast(ports []localpods.Port, isOpen func(localpods.Port, direction) bool) (g multicast) {
	if len(ports) == 0 {
		return g
	}
	v4 := []string{"224.0.0.0/4", "255.255.255.255"}
	for _, port := range ports {
		g.devices = append(g.devices, `"`+port.Device+`"`)
		if port.Broadcast.IsGlobalUnicast() {
			v4 = append(v4, port.Broadcast.String())
		}
		if isOpen(port, ingress) {
			g.receivers = append(g.receivers, `"`+port.Device+`"`)
		}
		if isOpen(port, egress) {
			g.senderMACs = append(g.senderMACs, port.MAC.String())
		}
	}
	g.destinations = []string{"ip daddr " + inlineSet(v4), "ip6 daddr ff00::/8"}
	return g
}

// isOpen reports whether the port is that of a known pod which no policy isolates.
func (v *view) isOpen(port localpods.Port, d direction) bool {
	p := v.byAddress[port.Addresses[0]]
	return p != nil && len(p.isolatedBy[d]) == 0
}

// exemptions are the policy table's rules for packets that have no pod's address on that side.
func (g multicast) exemptions(d direction) (rules []string) {
	if d == egress && len(g.senderMACs) > 0 {
		senders := inlineSet(g.senderMACs)
		return []string{fmt.Sprintf("iifname %q ether saddr %s %s accept", podBridge, senders, linkLocalMulticast)}
	}
	if d == ingress {
		for _, destination := range g.destinations {
			rules = append(rules, fmt.Sprintf("iifname %[1]q oifname %[1]q %s accept", podBridge, destination))
		}
	}
	return rules
}

// renderReceivers writes the bridge table's part. It goes by the IP address, since a sender may choose any MAC address.
func (g multicast) renderReceivers(relayed bool) string {
	if len(g.devices) == 0 && !relayed {
		return ""
	}
	rules := []string{"icmpv6 type { nd-neighbor-solicit, nd-neighbor-advert } accept"}
	if relayed {
		// What leaves the node through this port has to pass the sender's policies like any other copy.
		rules = append(rules, fmt.Sprintf("oifname %q accept", firewall.MulticastPort))
	}
	if len(g.receivers) > 0 {
		rules = append(rules, "oifname "+inlineSet(g.receivers)+" accept")
	}
	text := fmt.Sprintf("chain receivers {\n%s\ndrop\n}\n", strings.Join(rules, "\n"))
	// Twice, for the reason given at renderer.finish.
	for i, priority := range []string{"filter - 2", "filter - 1"} {
		text += fmt.Sprintf("chain groups-%d {\ntype filter hook forward priority %s\n", i+1, priority)
		for _, destination := range g.destinations {
			text += fmt.Sprintf("%s iifname %s goto receivers\n", destination, inlineSet(g.devices))
		}
		text += "}\n"
	}
	if relayed {
		text += renderRelayed("goto receivers")
	}
	return text
}

// renderRelayed is for multicast from other nodes and from the LAN, which enters the bridge as if the node had sent it.
func renderRelayed(verdict string) (text string) {
	for i, priority := range []string{"filter - 2", "filter - 1"} {
		text += fmt.Sprintf("%s%d {\ntype filter hook output priority %s\nmeta mark %#x ip daddr 224.0.0.0/4 %s\n}\n",
			relayedChain, i+1, priority, firewall.MulticastMark, verdict)
	}
	return text
}

// holdRelayed completes the rules of a run without --multicast, which would let isolated pods hear what is relayed.
// It must come before the tables are shared.
func (e *Enforcer) holdRelayed(ctx context.Context) error {
	saved := e.senders.rules
	// Rules of which no copy was saved must not be replaced.
	if !e.relayed || e.table.empty() || strings.Contains(saved, relayedChain) || saved == "" && e.senders.inherited {
		return nil
	}
	return e.senders.set(ctx, saved+renderRelayed("drop"))
}

func inlineSet(members []string) string {
	return "{ " + strings.Join(slices.Compact(slices.Sorted(slices.Values(members))), ", ") + " }"
}
