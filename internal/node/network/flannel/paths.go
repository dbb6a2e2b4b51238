package flannel

import (
	"errors"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"knarr/internal/host"
)

// paths are the kernel's routes and tunnel entries for other nodes' subnets, after stale ones are pruned.
type paths struct {
	plan   *plan
	routes []netlink.Route
	// tunnelled counts, for each subnet, vxlan's two entries or ipsec's three policies.
	tunnelled map[netip.Prefix]int
	// routed says whether a subnet's route leads into the tunnel.
	routed map[netip.Prefix]bool
}

// prunePaths removes what flannel leaves of nodes that changed while it was not looking.
func (p *plan) prunePaths(peers []peer, own []netip.Prefix, up uplink, rangeRoutes []netlink.Route) (*paths, error) {
	ends := map[netip.Prefix]end{}
	for _, other := range peers {
		for _, e := range other.ends {
			ends[e.subnet] = e
		}
	}
	found := &paths{plan: p, tunnelled: map[netip.Prefix]int{}, routed: map[netip.Prefix]bool{}}
	var err error
	found.routes, err = pruneRoutes(p.node, rangeRoutes, func(route netlink.Route) bool {
		e, known := ends[host.Prefix(route.Dst)]
		intoTunnel := p.is(vxlan) && host.Addr(route.Gw) == e.subnet.Addr()
		direct := host.Addr(route.Gw) == e.public && (p.is(hostGW) || p.conf.Backend.DirectRouting)
		if known && (intoTunnel || direct) {
			found.routed[e.subnet] = intoTunnel
			return true
		}
		return false
	})
	switch {
	case p.is(vxlan):
		for _, name := range p.devices() {
			err = errors.Join(err, found.pruneNeighbours(name, ends))
		}
	case p.is(ipsec):
		err = errors.Join(err, prunePolicies(p.ranges[0], func(local, remote end) bool {
			wanted := local.subnet == own[0] && local.public == up.local[0] && ends[remote.subnet].public == remote.public
			if wanted {
				found.tunnelled[remote.subnet]++
			}
			return wanted
		}))
	}
	return found, err
}

func (f *paths) pruneNeighbours(device string, ends map[netip.Prefix]end) error {
	link, err := netlink.LinkByName(device)
	if errors.As(err, new(netlink.LinkNotFoundError)) {
		return nil
	}
	if err != nil {
		return err
	}
	type entry struct {
		addr netip.Addr
		mac  string
	}
	wanted := map[entry]netip.Prefix{}
	for subnet, e := range ends {
		wanted[entry{subnet.Addr(), e.identity}], wanted[entry{e.public, e.identity}] = subnet, subnet
	}
	for _, family := range []int{unix.AF_UNSPEC, unix.AF_BRIDGE} {
		neighbours, listErr := netlink.NeighList(link.Attrs().Index, family)
		err = errors.Join(err, listErr)
		for _, n := range neighbours {
			subnet, known := wanted[entry{host.Addr(n.IP), n.HardwareAddr.String()}]
			switch {
			case n.State&netlink.NUD_PERMANENT == 0:
			case known:
				f.tunnelled[subnet]++
			default:
				err = errors.Join(err, netlink.NeighDel(&n))
			}
		}
	}
	return err
}

// installed reports whether the kernel has all that the backend made for a peer.
func (f *paths) installed(other peer) bool {
	return !slices.ContainsFunc(other.ends, func(e end) bool {
		intoTunnel, routed := f.routed[e.subnet]
		switch f.plan.conf.Backend.Type {
		case wireguard:
			// Its peers are part of its device.
			return false
		case ipsec:
			return f.tunnelled[e.subnet] < 3
		}
		return !routed || intoTunnel && f.tunnelled[e.subnet] < 2
	})
}

// isOnLink reports whether packets reach addr without a router.
func isOnLink(addr netip.Addr) bool {
	routes, err := netlink.RouteGet(addr.AsSlice())
	return err == nil && len(routes) > 0 && routes[0].Gw == nil
}
