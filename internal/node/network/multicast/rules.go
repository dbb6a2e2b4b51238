package multicast

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"knarr/internal/base/args"
	"knarr/internal/node/network/firewall"
)

const (
	// carriedGroups matches what is relayed, for the groups of isCarried. A TTL of 0 asks to stay on the host.
	carriedGroups = "ip daddr { 224.0.0.251, 224.0.1.0-239.255.255.255 } ip protocol 17 ip ttl != 0"
	anyGroup      = "ip daddr 224.0.0.0/4"
	// clientPorts are those that Linux gives a pod's socket that asks for none.
	clientPorts = "32768-60999"
	// answerWindow is longer than the 5 s that SSDP lets a device wait.
	answerWindow = "10s"
	// splitsPerSecond limits the packets that the node process has to fragment.
	splitsPerSecond = 20000
	// oversizedMark tells the copies for that process from all else that leaves the bridge's port.
	oversizedMark = firewall.MulticastMark + 1<<16
)

// plan is all that the rules depend on. The groups are not part of it.
type plan struct {
	devices
	cluster cluster
	// pods is the cluster's IPv4 range.
	pods netip.Prefix
	lans []lan
	// masquerade shows the LANs the node's address in place of the pod's.
	masquerade bool
}

// probe is a table's body that uses all that a plan can.
func probe() string {
	const loopback = 1
	subnet := netip.MustParsePrefix("192.0.2.0/24")
	return plan{
		devices: devices{loopback, loopback, loopback, loopback, largeMTU}, pods: subnet, masquerade: true,
		cluster: cluster{site{Subnet: subnet}, []site{{Subnet: subnet}}}, lans: []lan{{loopback, subnet}},
	}.nft()
}

// chain writes a rule from each of the lines that are not empty.
func chain(name string, lines ...string) string {
	lines = slices.DeleteFunc(lines, func(line string) bool { return line == "" })
	return fmt.Sprintf("chain %s {\n%s\n}\n", name, strings.Join(lines, "\n"))
}

func (p plan) forEachLAN(rule func(lan) string) string {
	var rules []string
	for _, one := range p.lans {
		rules = append(rules, rule(one))
	}
	return strings.Join(rules, "\n")
}

func copyTo(device int) string { return fmt.Sprintf("dup to ip daddr device %d", device) }

func (p plan) nft() string { return p.copying() + p.finishing() + p.answering() + p.guarding() }

// copying decides where each packet goes.
func (p plan) copying() string {
	own, mark := p.cluster.Own, fmt.Sprintf("meta mark set %#x", firewall.MulticastMark)
	nodes := addressesOf(p.lans)
	for _, peer := range p.cluster.Peers {
		nodes = append(nodes, peer.Addresses...)
	}
	return chain("to-pods",
		fmt.Sprintf("ip length <= %d %s", p.podMTU, copyTo(p.bridge)),
		fmt.Sprintf("ip length > %d limit rate %d/second burst %d packets %s",
			p.podMTU, splitsPerSecond, splitsPerSecond/10, copyTo(p.port)),
	) + chain("from-pods", mark, copyTo(p.tunnel),
		p.forEachLAN(func(l lan) string { return copyTo(l.index) }), p.rememberAsker(),
	) + chain("from-nodes", mark,
		// The kernel cuts a pod's long datagram again as the pod did.
		fmt.Sprintf("ip saddr %s %s return", p.pods, copyTo(p.bridge)), "jump to-pods",
	) + chain("from-cluster", "type filter hook prerouting priority -350", // after reassembly, before tracking
		fmt.Sprintf("iif %d %s ip saddr %s ip saddr != %s jump from-pods",
			p.intake, carriedGroups, own.Subnet, own.tunnelEnd()),
		fmt.Sprintf("iif %d %s ip saddr != %s jump from-nodes", p.tunnel, carriedGroups, own.Subnet),
		fmt.Sprintf("iif { %d, %d } drop", p.intake, p.tunnel),
		// A program of the host that has joined on the bridge would hear the LAN twice.
		fmt.Sprintf("iif %d %s ct state untracked drop", p.bridge, anyGroup),
	) + chain("from-lans", "type filter hook input priority 200", // after the host's firewall
		p.forEachLAN(func(l lan) string {
			return fmt.Sprintf("iif %d %s ip saddr != %s ip saddr != { %s } ct state != invalid %s jump to-pods",
				l.index, carriedGroups, p.pods, args.List(sortedSet(nodes)), mark)
		}),
	) + chain("from-host", "type filter hook output priority 200",
		// On a LAN these look like the pods' packets, and are ignored with them.
		p.forEachLAN(func(l lan) string {
			return fmt.Sprintf("oif %d %s ip saddr %s meta mark != %#x %s jump to-pods",
				l.index, carriedGroups, l.address.Addr(), firewall.MulticastMark, copyTo(p.tunnel))
		}))
}

// finishing changes the copies. Copying lowers the TTL, which is restored where programs rely on it.
func (p plan) finishing() string {
	var sources string
	if p.masquerade {
		// Unlike NAT, this keeps the port, which mDNS needs.
		sources = p.forEachLAN(func(l lan) string { return fmt.Sprintf("oif %d ip saddr set %s", l.index, l.address.Addr()) })
	}
	// A checksum that the node has verified in software leaves a sum behind which is wrong for the
	// copy, and the pod would drop it. A datagram with a bad checksum is not copied in the first place.
	verified := fmt.Sprintf("oif %d udp checksum set 0", p.bridge)
	return chain("finish", "ip ttl 0 ip ttl set 1", "ip ttl 254 ip ttl set 255", verified, sources) +
		chain("copies", "type filter hook output priority -350",
			fmt.Sprintf("meta mark %#x %s jump finish", firewall.MulticastMark, anyGroup),
			fmt.Sprintf("oif %d ct state untracked meta mark set %#x", p.port, oversizedMark))
}

func (p plan) needsAnswering() bool { return p.masquerade && len(p.lans) > 0 }

func (p plan) rememberAsker() string {
	if !p.needsAnswering() {
		return ""
	}
	return "udp sport " + clientPorts + " update @askers { udp sport : ip saddr }"
}

// answering leads a device's unicast answer, as in SSDP, to the pod that asked the group. Connection tracking
// cannot, since the answer does not come from the address that was asked.
func (p plan) answering() string {
	if !p.needsAnswering() {
		return ""
	}
	return "map askers {\ntype inet_service : ipv4_addr\nflags dynamic, timeout\ntimeout " + answerWindow + "\n}\n" +
		// The first rule matches any socket of the host, whose port no pod may take.
		chain("to-asker", "socket transparent 0-1 accept", "dnat to udp dport map @askers") +
		// Services, host ports and load balancers come first.
		chain("answers", "type nat hook prerouting priority -80", p.forEachLAN(func(l lan) string {
			return fmt.Sprintf("iif %d ip saddr %s ip daddr %s udp dport %s goto to-asker",
				l.index, l.address.Masked(), l.address.Addr(), clientPorts)
		}))
}

// guarding lets only nodes send to the tunnel. A packet from there has passed its sender's policies already.
func (p plan) guarding() string {
	port := fmt.Sprintf("udp dport %d ", tunnelPort)
	var ends []netip.Addr
	for _, peer := range p.cluster.Peers {
		ends = append(ends, peer.tunnelEnd())
	}
	var fromNodes, throughNode string
	if len(ends) > 0 {
		peers := args.List(sortedSet(ends))
		fromNodes = fmt.Sprintf("%sip daddr %s ip saddr { %s } fib saddr . iif oif exists accept",
			port, p.cluster.Own.tunnelEnd(), peers)
		// Masquerading would give such a packet this node's address.
		throughNode = fmt.Sprintf("%sip daddr { %s } drop", port, peers)
	}
	return chain("tunnel-in", "type filter hook input priority -4", fromNodes, port+"counter drop") +
		chain("tunnel-through", "type filter hook forward priority -4", throughNode)
}
