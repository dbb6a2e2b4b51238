package flannel

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"knarr/internal/host"
	"knarr/pkg/daemons/config"
)

// The metrics of knarr's routes to a whole range. Flannel's own come first.
const (
	rangeMetric = 32001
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

// allRanges are those of pods and Services.
func allRanges(node *config.Node) []netip.Prefix {
	return slices.Concat(node.AgentConfig.ClusterCIDRs, node.AgentConfig.ServiceCIDRs)
}

// fence keeps packets from following the default route in plain text while an
// encrypted backend has no route of its own.
func (p *plan) fence() []netlink.Route {
	var routes []netlink.Route
	for _, fenced := range allRanges(p.node) {
		if p.conf.encrypted() {
			routes = append(routes, netlink.Route{Dst: host.IPNet(fenced), Type: unix.RTN_UNREACHABLE, Priority: fenceMetric})
		}
	}
	return routes
}

// rangeRoutes are all of knarr's routes to whole ranges.
func (p *plan) rangeRoutes(up uplink, subnets []netip.Prefix, bridgeIndex int) []netlink.Route {
	routes := p.fence()
	for _, services := range p.node.AgentConfig.ServiceCIDRs {
		if p.conf.encrypted() {
			// Packets need a route to get to kube-proxy's rules. Without those, they end on the bridge.
			routes = append(routes, netlink.Route{Dst: host.IPNet(services), LinkIndex: bridgeIndex, Scope: netlink.SCOPE_LINK, Priority: rangeMetric})
		}
	}
	if !p.is(ipsec) {
		return routes
	}
	// flannel gives ipsec no route. The kernel needs one before it looks for a
	// policy, and its source puts the node's own packets under that policy.
	return append(routes, netlink.Route{
		Dst: host.IPNet(p.ranges[0]), LinkIndex: up.device.Index, Scope: netlink.SCOPE_LINK,
		Src: gateway(subnets[0]).AsSlice(), Priority: rangeMetric,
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

// sweepRoutes deletes the routes into the ranges that knarr or flannel made
// and that are no longer wanted, and returns the rest.
func sweepRoutes(node *config.Node, rangeRoutes []netlink.Route, wantedToPeer func(netlink.Route) bool) ([]netlink.Route, error) {
	routes, err := listRoutes()
	pods := node.AgentConfig.ClusterCIDRs
	return slices.DeleteFunc(routes, func(route netlink.Route) bool {
		to := host.Prefix(route.Dst)
		if route.Protocol != unix.RTPROT_BOOT {
			return false
		}
		if slices.Contains(allRanges(node), to) {
			ours := route.Priority == rangeMetric || route.Priority == fenceMetric
			if !ours || slices.ContainsFunc(rangeRoutes, func(r netlink.Route) bool { return r.Priority == route.Priority && host.Prefix(r.Dst) == to }) {
				return false
			}
		} else if route.Gw == nil || !slices.ContainsFunc(pods, func(all netip.Prefix) bool { return isInside(to, all) }) || wantedToPeer(route) {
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
