package firewall

import (
	"context"
	"fmt"
	"log/slog"
	"net/netip"

	"knarr/internal/host"
)

func nodePortChain() chain { return chain{"mangle", "KNARR-NODE-PORTS", "PREROUTING"} }

// RestrictedPort is a NodePort that only some clients may reach.
type RestrictedPort struct {
	// Protocol is tcp, udp or sctp.
	Protocol string
	Number   int
	From     []netip.Prefix
}

// NodePorts drops clients outside the source ranges of a NodePort, before kube-proxy's rules see a packet.
type NodePorts struct {
	rules    *ruleSet
	families []Family
}

// NewNodePorts covers the IP families of the Service ranges. It changes nothing until Set is called.
func NewNodePorts(log *slog.Logger, filter host.PacketFilter, services []netip.Prefix) *NodePorts {
	n := &NodePorts{rules: &ruleSet{log: log, filter: filter, name: "node-ports", chains: []chain{nodePortChain()}}}
	for _, one := range services {
		n.families = append(n.families, Family{Cluster: one})
	}
	return n
}

// Set replaces the rules, also those of an earlier run, and repairs them until ctx ends.
func (n *NodePorts) Set(ctx context.Context, ports []RestrictedPort) error {
	wanted := ruleTexts{nft: nftNodePorts(n.families, ports)}
	for _, family := range n.families {
		filled := filledChain{family.iptables(), nodePortChain(), family.iptablesNodePorts(ports)}
		wanted.iptables = append(wanted.iptables, filled)
	}
	return n.rules.set(ctx, wanted)
}

// nftNodePorts drops only new connections to this host: the same number may be
// the port of a pod, or one that a client on the host has chosen.
func nftNodePorts(families []Family, ports []RestrictedPort) string {
	var rules []string
	for _, port := range ports {
		toPort := fmt.Sprintf("%s dport %d", port.Protocol, port.Number)
		for _, f := range families {
			for _, from := range f.inFamily(port.From) {
				rules = append(rules, fmt.Sprintf("%s %s saddr %s accept", toPort, f.nftFamily(), from))
			}
		}
		rules = append(rules, toPort+" ct state new fib daddr type local drop")
	}
	return nftChain("source-ranges", "filter hook prerouting priority dstnat - 10", rules)
}

func (f Family) iptablesNodePorts(ports []RestrictedPort) []string {
	var rules []string
	for _, port := range ports {
		toPort := fmt.Sprintf("-p %[1]s -m %[1]s --dport %d", port.Protocol, port.Number)
		for _, from := range f.inFamily(port.From) {
			rules = append(rules, iptablesSource(from)+toPort+" -j RETURN")
		}
		rules = append(rules, toPort+" -m conntrack --ctstate NEW -m addrtype --dst-type LOCAL -j DROP")
	}
	return rules
}
