package netcheck

import (
	"net/netip"

	"knarr/internal/protocol/wire"
)

// Report is the outcome of a check.
type Report struct {
	// ClusterNodes counts all nodes, checked or not.
	ClusterNodes int          `json:"clusterNodes"`
	Nodes        []NodeReport `json:"nodes"`
	Paths        []PathReport `json:"paths"`
	Problems     []Problem    `json:"problems"`
}

// NodeReport is what concerns a single node.
type NodeReport struct {
	Name    string        `json:"name"`
	Backend string        `json:"backend,omitempty"`
	Probed  bool          `json:"probed"`
	DNS     []wire.Lookup `json:"dns,omitempty"`
}

// Family is an IP version.
type Family string

const (
	ipv4 Family = "IPv4"
	ipv6 Family = "IPv6"
)

func families() []Family { return []Family{ipv4, ipv6} }

func familyOf(addr netip.Addr) Family {
	if addr.Is4() {
		return ipv4
	}
	return ipv6
}

// Route leads from the pods of one node to those of another.
type Route struct {
	From   string `json:"from"`
	To     string `json:"to"`
	Family Family `json:"family"`
}

// PathReport is a measured Route.
type PathReport struct {
	Route
	wire.Path
}

// Kind classifies a Problem for programs.
type Kind string

const (
	nodeNotReady     Kind = "node-not-ready"
	probeFailed      Kind = "probe-failed"
	missingFamily    Kind = "missing-family"
	hostsUnreachable Kind = "hosts-unreachable"
	tunnelBlocked    Kind = "tunnel-blocked"
	backendConflict  Kind = "backend-conflict"
	forwardingDrops  Kind = "forwarding-blocked"
	podsUnreachable  Kind = "pods-unreachable"
	protocolBlocked  Kind = "protocol-blocked"
	mtuBlackHole     Kind = "mtu-black-hole"
	dnsDown          Kind = "dns-down"
	dnsUnreachable   Kind = "dns-unreachable"
	dnsMisconfigured Kind = "dns-misconfigured"
)

// Problem is one likely cause, with all the nodes or routes that it explains.
type Problem struct {
	Kind   Kind     `json:"kind"`
	Cause  string   `json:"cause"`
	Cure   string   `json:"cure"`
	Nodes  []string `json:"nodes,omitempty"`
	Routes []Route  `json:"routes,omitempty"`
}

func problem(kind Kind, cause, cure string) *Problem {
	return &Problem{Kind: kind, Cause: cause, Cure: cure}
}

// note returns the report's entry for a cause, adding it if it is new.
func (r *Report) note(found *Problem) *Problem {
	for i, known := range r.Problems {
		if known.Cause == found.Cause && known.Cure == found.Cure {
			return &r.Problems[i]
		}
	}
	r.Problems = append(r.Problems, *found)
	return &r.Problems[len(r.Problems)-1]
}

func (r *Report) blameNode(n *node, found *Problem) {
	if found != nil {
		entry := r.note(found)
		entry.Nodes = append(entry.Nodes, n.name)
	}
}

func (r *Report) blameRoute(route Route, found *Problem) {
	if found != nil {
		entry := r.note(found)
		entry.Routes = append(entry.Routes, route)
	}
}
