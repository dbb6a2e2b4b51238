package flannel

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"knarr/internal/host"
)

// The metrics of knarr's routes to a whole pod range. Flannel's own come first.
const (
	ipsecMetric = 32001
	fenceMetric = 32002
)

func listRoutes() ([]netlink.Route, error) {
	routes, err := netlink.RouteList(nil, netlink.FAMILY_ALL)
	if err != nil {
		return nil, fmt.Errorf("list routes: %w", err)
	}
	return routes, nil
}

func hasRoute(routes []netlink.Route, to netip.Prefix, device int) bool {
	return slices.ContainsFunc(routes, func(r netlink.Route) bool { return host.Prefix(r.Dst) == to && r.LinkIndex == device })
}

// fence keeps pods' packets from following the default route in plain text while
// an encrypted backend has no route of its own.
func (p *plan) fence() []netlink.Route {
	var routes []netlink.Route
	for _, pods := range p.ranges {
		if p.conf.encrypted() {
			routes = append(routes, netlink.Route{Dst: host.IPNet(pods), Type: unix.RTN_UNREACHABLE, Priority: fenceMetric})
		}
	}
	return routes
}

// rangeRoutes has a route for ipsec, to which flannel gives none. The kernel
// needs one before it looks for a policy, and its source puts the node's own
// packets under that policy.
func (p *plan) rangeRoutes(up uplink, subnets []netip.Prefix) []netlink.Route {
	if !p.is(ipsec) {
		return p.fence()
	}
	return append(p.fence(), netlink.Route{
		Dst: host.IPNet(p.ranges[0]), LinkIndex: up.device.Index, Scope: netlink.SCOPE_LINK,
		Src: gateway(subnets[0]).AsSlice(), Priority: ipsecMetric,
	})
}

func addRoutes(wanted []netlink.Route) error {
	for _, route := range wanted {
		if err := netlink.RouteReplace(&route); err != nil {
			return fmt.Errorf("add a route to %s: %w", route.Dst, err)
		}
	}
	return nil
}

// sweepRoutes deletes the routes into the pod ranges that knarr or flannel made
// and that are no longer wanted, and returns the rest.
func sweepRoutes(ranges []netip.Prefix, rangeRoutes []netlink.Route, wantedToPeer func(netlink.Route) bool) ([]netlink.Route, error) {
	routes, err := listRoutes()
	return slices.DeleteFunc(routes, func(route netlink.Route) bool {
		to := host.Prefix(route.Dst)
		if route.Protocol != unix.RTPROT_BOOT || !slices.ContainsFunc(ranges, func(pods netip.Prefix) bool { return isInside(to, pods) }) {
			return false
		}
		if slices.Contains(ranges, to) {
			ours := route.Priority == ipsecMetric || route.Priority == fenceMetric
			if !ours || slices.ContainsFunc(rangeRoutes, func(r netlink.Route) bool { return r.Priority == route.Priority }) {
				return false
			}
		} else if route.Gw == nil || wantedToPeer(route) {
			return false
		}
		// The kernel reports flags, such as "linkdown", that it does not accept.
		route.Flags = 0
		if failure := netlink.RouteDel(&route); failure != nil && !errors.Is(failure, unix.ESRCH) {
			err = errors.Join(err, fmt.Errorf("delete the route to %s: %w", to, failure))
		}
		return true
	}), err
}
