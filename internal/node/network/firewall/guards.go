package firewall

import (
	"fmt"
	"net/netip"

	"knarr/internal/base/args"
	"knarr/internal/host"
)

// Tunnel is a vxlan port. vxlan has no authentication, so whoever reaches the
// port can send any packet into the pod network.
type Tunnel struct {
	// Port is zero with any other backend.
	Port, VNI int
	// Peers and Allowed may send to it. Peers are the other nodes, and Allowed the user's additions.
	Peers   []netip.Addr
	Allowed []netip.Prefix
}

// nftOwnTunnel goes by the interface too, since a pod can write any source address.
func (f Family) nftOwnTunnel() []string {
	if f.Tunnel.Port == 0 {
		return nil
	}
	ip := f.nftFamily()
	toPort := fmt.Sprintf("meta nfproto %s udp dport %d", f.pick("ipv4", "ipv6"), f.Tunnel.Port)
	rules := []string{toPort + ` iifname "cni0" drop`, fmt.Sprintf("%s %s saddr %s drop", toPort, ip, f.Cluster)}
	if len(f.Tunnel.Peers) > 0 {
		rules = append(rules, fmt.Sprintf("%s %s saddr { %s } accept", toPort, ip, args.List(f.Tunnel.Peers)))
	}
	// A rule for each, since a set takes no ranges that overlap.
	for _, allowed := range f.inFamily(f.Tunnel.Allowed) {
		rules = append(rules, fmt.Sprintf("%s %s saddr %s accept", toPort, ip, allowed))
	}
	return append(rules, toPort+` counter drop comment "not a node: see --flannel-allow-from"`)
}

// nftOtherTunnels stops pods, which masquerading would make look like this node.
// A node may have addresses that its Node lacks, so the VNI is matched as well.
func (f Family) nftOtherTunnels() []string {
	if f.Tunnel.Port == 0 {
		return nil
	}
	ip := f.nftFamily()
	fromPod := fmt.Sprintf(`iifname "cni0" udp dport %d`, f.Tunnel.Port)
	rules := []string{fmt.Sprintf("%s %s daddr != %s @th,96,24 %d drop", fromPod, ip, f.Cluster, f.Tunnel.VNI)}
	if len(f.Nodes) > 0 {
		rules = append(rules, fmt.Sprintf("%s %s daddr { %s } drop", fromPod, ip, args.List(f.Nodes)))
	}
	return rules
}

// The guards are in the mangle table, where an ACCEPT of the host's firewall cannot overrule them.
func ownTunnelChain() chain    { return chain{"mangle", "KNARR-OWN-TUNNEL", "INPUT"} }
func otherTunnelsChain() chain { return chain{"mangle", "KNARR-OTHER-TUNNELS", "FORWARD"} }
func noPlainTextChain() chain  { return chain{"mangle", "KNARR-NO-PLAIN-TEXT", "POSTROUTING"} }
func loopbackChain() chain     { return chain{"mangle", "KNARR-LOOPBACK", "PREROUTING"} }

func guardChains() []chain {
	return []chain{ownTunnelChain(), otherTunnelsChain(), noPlainTextChain(), loopbackChain()}
}

// iptablesGuards has only the chains that the backend needs.
func (f Family) iptablesGuards() map[chain][]string {
	guards := map[chain][]string{}
	if f.Cluster.Addr().Is4() {
		guards[loopbackChain()] = []string{"-d 127.0.0.0/8 ! -i lo -j DROP"}
	}
	if f.Tunnel.Port != 0 {
		toPort := fmt.Sprintf("-p udp -m udp --dport %d -j ", f.Tunnel.Port)
		rules := []string{"-i cni0 " + toPort + "DROP", iptablesSource(f.Cluster) + toPort + "DROP"}
		for _, peer := range f.Tunnel.Peers {
			rules = append(rules, iptablesSource(host.SingleIP(peer))+toPort+"RETURN")
		}
		for _, allowed := range f.inFamily(f.Tunnel.Allowed) {
			rules = append(rules, iptablesSource(allowed)+toPort+"RETURN")
		}
		guards[ownTunnelChain()] = append(rules, toPort+"DROP")
		// Matching the VNI would need a module that some kernels lack.
		guards[otherTunnelsChain()] = []string{fmt.Sprintf("! -d %s -i cni0 %sDROP", f.Cluster, toPort)}
	}
	if f.EncryptedBy != "" {
		var rules []string
		for _, device := range []string{"cni0", "lo", "veth+"} {
			rules = append(rules, fmt.Sprintf("-d %s -o %s -j RETURN", f.Local, device))
		}
		guards[noPlainTextChain()] = append(rules, fmt.Sprintf("-d %s -j DROP", f.Local),
			"-o "+EgressTunnel+" -j RETURN", fmt.Sprintf("-d %s ! -o %s -j DROP", f.Cluster, f.EncryptedBy))
	}
	return guards
}

// iptablesSource is empty for the range of all addresses, as in iptables' listing.
func iptablesSource(from netip.Prefix) string {
	if from.Bits() == 0 {
		return ""
	}
	return "-s " + from.String() + " "
}

// inFamily keeps the ranges of this IP family.
func (f Family) inFamily(ranges []netip.Prefix) []netip.Prefix {
	return host.OfFamily(ranges, f.Cluster.Addr())
}
