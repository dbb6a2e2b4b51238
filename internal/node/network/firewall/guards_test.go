package firewall

import (
	"net/netip"
	"reflect"
	"testing"
)

// The rules must be spelt as iptables lists them, or each repair would write them again.
func TestIPTablesGuards(t *testing.T) {
	cluster, local := netip.MustParsePrefix("10.42.0.0/16"), netip.MustParsePrefix("10.42.1.0/24")
	const toPort = "-p udp -m udp --dport 8472 -j "
	for _, c := range []struct {
		family Family
		wanted map[chain][]string
	}{
		{Family{}, map[chain][]string{}},
		{Family{EncryptedBy: "flannel-wg"}, map[chain][]string{noPlainTextChain(): {
			"-d 10.42.1.0/24 -o cni0 -j RETURN", "-d 10.42.1.0/24 -o lo -j RETURN", "-d 10.42.1.0/24 -o veth+ -j RETURN",
			"-d 10.42.1.0/24 -j DROP", "-o knarr-egress -j RETURN", "-d 10.42.0.0/16 ! -o flannel-wg -j DROP",
		}}},
		{Family{Tunnel: Tunnel{
			Port: 8472, Peers: []netip.Addr{netip.MustParseAddr("192.0.2.2")},
			Allowed: []netip.Prefix{netip.MustParsePrefix("fd00::/8"), netip.MustParsePrefix("0.0.0.0/0")},
		}}, map[chain][]string{
			ownTunnelChain(): {
				"-i cni0 " + toPort + "DROP", "-s 10.42.0.0/16 " + toPort + "DROP",
				"-s 192.0.2.2/32 " + toPort + "RETURN", toPort + "RETURN", toPort + "DROP",
			},
			otherTunnelsChain(): {"! -d 10.42.0.0/16 -i cni0 " + toPort + "DROP"},
		}},
	} {
		c.family.Cluster, c.family.Local = cluster, local
		c.wanted[loopbackChain()] = []string{"-d 127.0.0.0/8 ! -i lo -j DROP"}
		if got := c.family.iptablesGuards(); !reflect.DeepEqual(got, c.wanted) {
			t.Errorf("got %q, want %q", got, c.wanted)
		}
	}
}
