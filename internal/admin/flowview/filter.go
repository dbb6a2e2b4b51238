package flowview

import (
	"net/netip"
	"path"
	"slices"
	"strings"
	"time"

	"knarr/internal/protocol/flow"
)

// Filter keeps the connections that match all of its fields that are set. Either end may match.
type Filter struct {
	Namespace string
	// Pod and Service are [NAMESPACE/]NAME, with the wildcards of path.Match.
	Pod, Service string
	Addresses    netip.Prefix
	Port         uint16
	Protocol     flow.Protocol
	Verdict      flow.Verdict
	// Since is the longest time since the last packet.
	Since time.Duration
}

// Apply changes rows in place.
func (f Filter) Apply(rows []Row, now time.Time) []Row {
	return slices.DeleteFunc(rows, func(row Row) bool { return !f.matches(&row.Flow, now) })
}

func (f Filter) matches(c *flow.Flow, now time.Time) bool {
	addresses := []netip.AddrPort{c.Source.Address(), c.Destination.Address(), c.Via}
	inRange := func(address netip.AddrPort) bool { return f.Addresses.Contains(address.Addr()) }
	atPort := func(address netip.AddrPort) bool { return address.Port() == f.Port }
	return (f.Namespace == "" || f.names("*", c.Source.Pod, c.Destination.Pod, c.Service)) &&
		(f.Pod == "" || f.names(f.Pod, c.Source.Pod, c.Destination.Pod)) &&
		(f.Service == "" || f.names(f.Service, c.Service)) &&
		(!f.Addresses.IsValid() || slices.ContainsFunc(addresses, inRange)) &&
		(f.Port == 0 || c.Protocol.HasPorts() && slices.ContainsFunc(addresses, atPort)) &&
		(f.Protocol == 0 || c.Protocol == f.Protocol) &&
		(f.Verdict == "" || c.Verdict == f.Verdict) &&
		(f.Since == 0 || now.Sub(c.LastActive) <= f.Since)
}

// names reports whether a pattern matches one of the objects. Without a namespace of its own it takes the filter's.
func (f Filter) names(pattern string, objects ...string) bool {
	switch {
	case strings.Contains(pattern, "/"):
	case f.Namespace != "":
		pattern = f.Namespace + "/" + pattern
	default:
		pattern = "*/" + pattern
	}
	return slices.ContainsFunc(objects, func(object string) bool {
		matched, _ := path.Match(pattern, object)
		return matched
	})
}
