package netpol

import (
	"errors"
	"net/netip"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"knarr/internal/host"
)

// deleteConntrackEntries keeps the next pod at each address from inheriting the
// connections that its predecessor was allowed.
func deleteConntrackEntries(addresses []netip.Addr) error {
	released := map[netlink.InetFamily]flowsOf{unix.AF_INET: {}, unix.AF_INET6: {}}
	for _, address := range addresses {
		if address.Is4() {
			released[unix.AF_INET][address] = true
		} else {
			released[unix.AF_INET6][address] = true
		}
	}
	var errs []error
	for version, flows := range released {
		if len(flows) > 0 {
			_, err := netlink.ConntrackDeleteFilters(netlink.ConntrackTable, version, flows)
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

type flowsOf map[netip.Addr]bool

// MatchConntrackFlow looks at the two sources, which are free of translation.
func (f flowsOf) MatchConntrackFlow(flow *netlink.ConntrackFlow) bool {
	return f[host.Addr(flow.Forward.SrcIP)] || f[host.Addr(flow.Reverse.SrcIP)]
}
