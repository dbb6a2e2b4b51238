package firewall

import (
	"errors"
	"net/netip"
	"reflect"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"knarr/internal/host"
)

// forgetStaleFlows matters most for UDP, where a client that keeps sending would stay with
// a target that has gone, or with the closed port that it found at first.
func forgetStaleFlows(protocol uint8, before, after []Forward) error {
	stale := staleFlows{protocol: protocol, before: only(protocol, before), after: only(protocol, after)}
	if reflect.DeepEqual(stale.before, stale.after) {
		return nil
	}
	addresses, err := netlink.AddrList(nil, netlink.FAMILY_ALL)
	if err != nil {
		return err
	}
	for _, address := range addresses {
		stale.local = append(stale.local, host.Addr(address.IP))
	}
	for _, family := range []netlink.InetFamily{unix.AF_INET, unix.AF_INET6} {
		_, failure := netlink.ConntrackDeleteFilters(netlink.ConntrackTable, family, stale)
		err = errors.Join(err, failure)
	}
	return err
}

func only(protocol uint8, forwards []Forward) (kept []Forward) {
	name := map[uint8]string{unix.IPPROTO_TCP: "tcp", unix.IPPROTO_UDP: "udp"}[protocol]
	for _, f := range forwards {
		if f.Protocol == name {
			kept = append(kept, f)
		}
	}
	return kept
}

type staleFlows struct {
	protocol      uint8
	before, after []Forward
	local         []netip.Addr
}

// MatchConntrackFlow finds the flows that are or were forwarded, and do not lead to a present target.
func (s staleFlows) MatchConntrackFlow(flow *netlink.ConntrackFlow) bool {
	asked := netip.AddrPortFrom(host.Addr(flow.Forward.DstIP), flow.Forward.DstPort)
	if flow.Forward.Protocol != s.protocol || !slices.Contains(s.local, asked.Addr()) {
		return false
	}
	if targets := targetsOf(s.after, asked); targets != nil {
		return !slices.Contains(targets, netip.AddrPortFrom(host.Addr(flow.Reverse.SrcIP), flow.Reverse.SrcPort))
	}
	return targetsOf(s.before, asked) != nil
}

func targetsOf(forwards []Forward, asked netip.AddrPort) []netip.AddrPort {
	covers := func(p netip.Prefix) bool { return p.Contains(asked.Addr()) }
	for _, f := range forwards {
		if f.Port == asked.Port() && slices.ContainsFunc(f.To, covers) && !slices.ContainsFunc(f.Except, covers) {
			return f.Targets
		}
	}
	return nil
}
