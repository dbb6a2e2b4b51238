// Package flow defines what a node tells `knarr flows` about its connections.
// Nodes of one version talk to commands of another, so fields are only added.
package flow

import (
	"cmp"
	"net/netip"
	"time"
)

// Verdict is what the network policies did with a connection.
type Verdict string

// The verdicts.
const (
	Allowed Verdict = "allowed"
	Denied  Verdict = "denied"
)

// State is that of an allowed connection.
type State string

// The states. A connection is Unanswered until its destination has sent a packet.
const (
	Open       State = "open"
	Closed     State = "closed"
	Unanswered State = "unanswered"
)

// Flow is one connection, or the denied packets of one.
type Flow struct {
	Protocol Protocol `json:"protocol"`
	// Source began the connection. Destination is where it led after any translation.
	Source      End `json:"source,omitzero"`
	Destination End `json:"destination,omitzero"`
	// Via is the address that the source asked for, if that was translated.
	Via netip.AddrPort `json:"via,omitzero"`
	// Service is NAMESPACE/NAME, and ServicePort the name of its port.
	Service     string  `json:"service,omitempty"`
	ServicePort string  `json:"servicePort,omitempty"`
	Verdict     Verdict `json:"verdict"`
	Denial      *Denial `json:"denial,omitempty"`
	State       State   `json:"state,omitempty"`
	Traffic
	Start      time.Time `json:"start"`
	LastActive time.Time `json:"lastActive"`
}

// Asked is the address to which the source sent its first packet.
func (f *Flow) Asked() netip.AddrPort { return cmp.Or(f.Via, f.Destination.Address()) }

// End is one side of a connection.
type End struct {
	// Pod is NAMESPACE/NAME. Node is set instead for an address of a node itself.
	Pod  string     `json:"pod,omitempty"`
	Node string     `json:"node,omitempty"`
	IP   netip.Addr `json:"ip,omitzero"`
	// Port is the identifier, at the source of a ping.
	Port uint16 `json:"port,omitempty"`
}

// EndAt returns an end that has no name yet.
func EndAt(address netip.AddrPort) End { return End{IP: address.Addr(), Port: address.Port()} }

// Address returns the end without its name.
func (e End) Address() netip.AddrPort { return netip.AddrPortFrom(e.IP, e.Port) }

// Denial says why packets were dropped.
type Denial struct {
	// Direction is ingress or egress.
	Direction string `json:"direction"`
	// Policies are all that isolate the pod. Without any there is a Reason.
	Policies []string `json:"policies,omitempty"`
	Reason   string   `json:"reason,omitempty"`
}

// Traffic is seen from the source. It is zero for a connection that the kernel does not count.
type Traffic struct {
	Sent     Counts `json:"sent"`
	Received Counts `json:"received"`
}

// Counts are of whole IP packets.
type Counts struct {
	Packets uint64 `json:"packets"`
	Bytes   uint64 `json:"bytes"`
}

// Plus returns the sum.
func (c Counts) Plus(more Counts) Counts {
	return Counts{c.Packets + more.Packets, c.Bytes + more.Bytes}
}

// Since returns the growth from earlier counts.
func (c Counts) Since(earlier Counts) Counts {
	return Counts{c.Packets - earlier.Packets, c.Bytes - earlier.Bytes}
}

// Sighting is a Flow as one node sees it.
type Sighting struct {
	Flow
	// Masquerade is the address that this node put in place of the source's, if any.
	Masquerade netip.AddrPort `json:"masquerade,omitzero"`
	// Local says that the source is this node or one of its pods.
	Local bool `json:"local,omitempty"`
}
