package firewall

import (
	"net"
	"net/netip"
	"slices"
	"testing"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

func dnsTo(targets ...string) []Forward {
	everyone := []netip.Prefix{netip.MustParsePrefix("0.0.0.0/0")}
	f := Forward{
		Protocol: "udp", Port: 53, To: everyone, From: everyone,
		Except: []netip.Prefix{netip.MustParsePrefix("192.0.2.1/32")},
	}
	for _, target := range targets {
		f.Targets = append(f.Targets, netip.MustParseAddrPort(target))
	}
	return []Forward{f}
}

func TestTargetsShareEvenly(t *testing.T) {
	texts := renderForwards([]chain{forwardsFromOutside()}, []netip.Prefix{netip.MustParsePrefix("10.43.0.0/16")},
		dnsTo("10.42.0.2:53", "10.42.0.3:53", "10.42.0.4:53"))
	const match = "-p udp -m udp --dport 53 -m addrtype --dst-type LOCAL "
	wanted := []string{
		"-d 192.0.2.1/32 " + match + "-j RETURN",
		match + "-m statistic --mode nth --every 3 --packet 0 -j DNAT --to-destination 10.42.0.2:53",
		match + "-m statistic --mode nth --every 2 --packet 0 -j DNAT --to-destination 10.42.0.3:53",
		match + "-j DNAT --to-destination 10.42.0.4:53",
	}
	if got := texts.iptables[0].rules; !slices.Equal(got, wanted) {
		t.Errorf("got %q", got)
	}
}

func TestStaleFlows(t *testing.T) {
	present := dnsTo("10.42.0.2:53")
	for _, c := range []struct {
		name, asked, answering string
		after                  []Forward
		stale                  bool
	}{
		{"a present target", "100.64.0.1", "10.42.0.2", present, false},
		{"a target that has gone", "100.64.0.1", "10.42.0.3", present, true},
		{"older than the rules", "100.64.0.1", "100.64.0.1", present, true},
		{"the Service has gone", "100.64.0.1", "10.42.0.2", nil, true},
		{"an excepted address", "192.0.2.1", "10.42.0.3", present, false},
		{"another host", "203.0.113.1", "203.0.113.1", present, false},
	} {
		flow := &netlink.ConntrackFlow{
			Forward: netlink.IPTuple{Protocol: unix.IPPROTO_UDP, DstIP: net.ParseIP(c.asked), DstPort: 53},
			Reverse: netlink.IPTuple{SrcIP: net.ParseIP(c.answering), SrcPort: 53},
		}
		local := []netip.Addr{netip.MustParseAddr("100.64.0.1"), netip.MustParseAddr("192.0.2.1")}
		if (staleFlows{unix.IPPROTO_UDP, present, c.after, local}).MatchConntrackFlow(flow) != c.stale {
			t.Errorf("%s: want stale=%t", c.name, c.stale)
		}
	}
}
