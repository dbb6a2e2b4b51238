package firewall

import (
	"fmt"
	"strings"
)

const (
	tableName = "inet knarr-pods"
	// masqueradeMark is how kube-proxy flags a packet for its own masquerading.
	masqueradeMark = 0x4000
	// closedLoopback is needed because the portmap plugin sets route_localnet on the bridge.
	closedLoopback = `ip daddr 127.0.0.0/8 iifname "cni0" ct state != { established, related } drop`
	// loopbackPorts is needed because that plugin forwards a hostPort on 127.0.0.1 whoever sends to it.
	loopbackPorts = `ip daddr 127.0.0.0/8 iifname != "lo" drop`
)

// nftBody lets kube-proxy, at priority srcnat, masquerade first: it clears its
// mark then, which would otherwise be passed on to the tunnel's own packet.
func nftBody(families []Family) string {
	var early, nat, guard, input, forward []string
	for _, f := range families {
		ip := f.nftFamily()
		for _, rule := range f.natRules() {
			nat = append(nat, rule.nft(ip))
		}
		input, forward = append(input, f.nftOwnTunnel()...), append(forward, f.nftOtherTunnels()...)
		remote := fmt.Sprintf("%[1]s daddr %s %[1]s daddr != %[3]s", ip, f.Cluster, f.Local)
		if f.EncryptedBy != "" || f.IPSec {
			// Without the bridge's route, what was decrypted would leave again.
			const notToPods = `oifname != "cni0" oifname != "lo" oifname != "veth*"`
			guard = append(guard, fmt.Sprintf("%s daddr %s %s drop", ip, f.Local, notToPods))
		}
		if f.EncryptedBy != "" {
			guard = append(guard, fmt.Sprintf("%s oifname != %q oifname != %q drop", remote, f.EncryptedBy, EgressTunnel))
		}
		if f.IPSec {
			// The tunnel covers pod ranges only, and masquerading would take the uplink's address.
			snat := fmt.Sprintf("meta mark set meta mark & %#x snat %s to %s fully-random",
				^uint32(masqueradeMark), ip, f.Local.Addr().Next())
			early = append(early,
				fmt.Sprintf("%s %s saddr != %s %s", remote, ip, f.Local, snat),
				fmt.Sprintf("%s meta mark & %#x != 0 %s", remote, masqueradeMark, snat))
			guard = append(guard, fmt.Sprintf("%s oifname != %q rt ipsec missing drop", remote, EgressTunnel))
		}
	}
	return nftChain("into-ipsec", "nat hook postrouting priority srcnat - 1", early) +
		nftChain("masquerading", "nat hook postrouting priority srcnat + 1", nat) +
		nftChain("no-plain-text", "filter hook postrouting priority srcnat + 10", guard) +
		nftChain("own-loopback", "filter hook input priority filter", []string{closedLoopback}) +
		nftChain("loopback-ports", "filter hook prerouting priority dstnat - 10", []string{loopbackPorts}) +
		nftChain("own-tunnel", "filter hook input priority filter", input) +
		nftChain("other-tunnels", "filter hook forward priority filter", forward)
}

func nftChain(name, kind string, rules []string) string {
	if len(rules) == 0 {
		return ""
	}
	return fmt.Sprintf("chain %s {\ntype %s\n%s\n}\n", name, kind, strings.Join(rules, "\n"))
}

func (r natRule) nft(ip string) string {
	return r.render(ip+" saddr %s ", ip+" saddr != %s ", ip+" daddr %s ", "masquerade fully-random", "return")
}

func (f Family) nftFamily() string { return f.pick("ip", "ip6") }
