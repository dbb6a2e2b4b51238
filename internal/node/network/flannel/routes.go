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
	rangeMetric       = 32001
	unreachableMetric = 32002
)

func listRoutes() ([]netlink.Route, error) {
	routes, err := netlink.RouteList(nil, netlink.FAMILY_ALL)
	if err != nil {
		return nil, fmt.Errorf("list routes: %w", err)
	}
	return routes, nil
}

func hasRoute(routes []netlink.Route, to netip.Prefix, device int) bool {
	return slices.ContainsFunc(routes, func(r netlink.Route) bool {
		return host.Prefix(r.Dst) == to && r.LinkIndex == device
	})
}

func linkRoute(to netip.Prefix, device int) netlink.Route {
	return netlink.Route{Dst: host.IPNet(to), LinkIndex: device, Scope: netlink.SCOPE_LINK}
}

// allRanges are those of pods and Services.
func allRanges(node *config.Node) []netip.Prefix {
	return slices.Concat(node.AgentConfig.ClusterCIDRs, node.AgentConfig.ServiceCIDRs)
}

// unreachableRoutes keeps packets from following the default route in plain text while an
// encrypted backend has no route of its own.
func (p *plan) unreachableRoutes() (routes []netlink.Route) {
	if !p.conf.encrypted() {
		return nil
	}
	for _, to := range allRanges(p.node) {
		routes = append(routes, netlink.Route{
			Dst: host.IPNet(to), Type: unix.RTN_UNREACHABLE, Priority: unreachableMetric,
		})
	}
	return routes
}

// rangeRoutes are all of knarr's routes to whole ranges.
func (p *plan) rangeRoutes(up uplink, subnets []netip.Prefix, bridgeIndex int) []netlink.Route {
	if !p.conf.encrypted() {
		return nil
	}
	routes := p.unreachableRoutes()
	for _, services := range p.node.AgentConfig.ServiceCIDRs {
		// Packets need a route to get to kube-proxy's rules. Without those rules, they end on the bridge.
		route := linkRoute(services, bridgeIndex)
		route.Priority = rangeMetric
		routes = append(routes, route)
	}
	if !p.is(ipsec) {
		return routes
	}
	// flannel gives ipsec no route. The kernel needs one before it looks for a
	// policy, and its source puts the node's own packets under that policy.
	route := linkRoute(p.ranges[0], up.device.Index)
	route.Src, route.Priority = gateway(subnets[0]).AsSlice(), rangeMetric
	return append(routes, route)
}

func addRoutes(wanted []netlink.Route) error {
	for _, route := range wanted {
		if err := netlink.RouteReplace(&route); err != nil {
			return fmt.Errorf("add a route to %s: %w", route.Dst, err)
		}
	}
	return nil
}

// pruneRoutes deletes the routes into the ranges that knarr or flannel made
// and that are no longer wanted, and returns the rest.
func pruneRoutes(
	node *config.Node, rangeRoutes []netlink.Route, wantedToPeer func(netlink.Route) bool,
) ([]netlink.Route, error) {
	routes, err := listRoutes()
	var kept []netlink.Route
	for _, route := range routes {
		if !isStaleRoute(node, route, rangeRoutes, wantedToPeer) {
			kept = append(kept, route)
			continue
		}
		// The kernel reports flags, such as "linkdown", that it does not accept.
		route.Flags = 0
		if failure := netlink.RouteDel(&route); failure != nil && !errors.Is(failure, unix.ESRCH) {
			err = errors.Join(err, fmt.Errorf("delete the route to %s: %w", host.Prefix(route.Dst), failure))
		}
	}
	return kept, err
}

// isStaleRoute is false for any route that neither knarr nor flannel can have made.
func isStaleRoute(
	node *config.Node, route netlink.Route, rangeRoutes []netlink.Route, wantedToPeer func(netlink.Route) bool,
) bool {
	if route.Protocol != unix.RTPROT_BOOT {
		return false
	}
	to := host.Prefix(route.Dst)
	if slices.Contains(allRanges(node), to) {
		ours := route.Priority == rangeMetric || route.Priority == unreachableMetric
		same := func(r netlink.Route) bool { return r.Priority == route.Priority && host.Prefix(r.Dst) == to }
		return ours && !slices.ContainsFunc(rangeRoutes, same)
	}
	toPods := slices.ContainsFunc(node.AgentConfig.ClusterCIDRs, func(all netip.Prefix) bool { return isInside(to, all) })
	return route.Gw != nil && toPods && !wantedToPeer(route)
}

func noPeer(netlink.Route) bool { return false }
