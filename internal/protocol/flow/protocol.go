package flow

import (
	"fmt"
	"strconv"
	"strings"
)

// Protocol is IP's number for what a packet carries.
type Protocol uint8

// The protocols that have a name.
const (
	ICMP   Protocol = 1
	TCP    Protocol = 6
	UDP    Protocol = 17
	ICMPv6 Protocol = 58
	SCTP   Protocol = 132
)

// HasPorts reports whether the protocol is one that a Service can have.
func (p Protocol) HasPorts() bool { return p == TCP || p == UDP || p == SCTP }

// String returns the name that Kubernetes uses, or else the number.
func (p Protocol) String() string {
	switch p {
	case ICMP:
		return "ICMP"
	case TCP:
		return "TCP"
	case UDP:
		return "UDP"
	case ICMPv6:
		return "ICMPv6"
	case SCTP:
		return "SCTP"
	}
	return strconv.Itoa(int(p))
}

// MarshalText writes what String returns.
func (p Protocol) MarshalText() ([]byte, error) { return []byte(p.String()), nil }

// UnmarshalText takes a name in any case, or a number.
func (p *Protocol) UnmarshalText(text []byte) error {
	for _, named := range []Protocol{TCP, UDP, SCTP, ICMP, ICMPv6} {
		if strings.EqualFold(string(text), named.String()) {
			*p = named
			return nil
		}
	}
	number, err := strconv.ParseUint(string(text), 10, 8)
	if err != nil {
		return fmt.Errorf("%.40q is not tcp, udp, sctp, icmp, icmpv6 or a protocol's number", text)
	}
	*p = Protocol(number)
	return nil
}
