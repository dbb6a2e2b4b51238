package balancers

import (
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	"knarr/internal/protocol/join"
)

const (
	hostProgram = "a program of the host"
	// restartTime is how long a port stays a program's after it has stopped listening.
	restartTime = 15 * time.Second
	// udpProofTime tells a UDP server from a client that has drawn the same port for one query.
	udpProofTime = 4 * time.Second
)

// portScanner tracks which ports the host's programs listen on.
type portScanner struct {
	proc      string
	addresses []netip.Addr
	known     map[join.Port]portState
	// lastSeen has the listeners on single addresses that are not the node's.
	lastSeen map[hostSocket]time.Time
}

// hostSocket is a port on one of the host's addresses.
type hostSocket struct {
	Address netip.Addr
	Port    join.Port
}

type portState struct {
	// holder is empty while the port is free.
	holder string
	// inode is the socket that was last seen, or empty, and since is when that changed.
	inode string
	since time.Time
	// described is the socket that holder was found from.
	described string
}

// newPortScanner counts the listeners on all addresses and on the node's. What the
// last run published is kept for a while, since at boot knarr may start before
// the host's other programs.
func newPortScanner(published join.Listeners, addresses []netip.Addr) *portScanner {
	s := &portScanner{
		proc: "/proc", addresses: addresses, known: map[join.Port]portState{}, lastSeen: map[hostSocket]time.Time{},
	}
	for port, holder := range published {
		s.known[port] = portState{holder: holder}
	}
	return s
}

// Scan reports on each of the wanted ports.
func (s *portScanner) Scan(now time.Time, wanted []join.Port) (join.Listeners, error) {
	sockets, err := s.sockets(now, wanted)
	if err != nil {
		return nil, err
	}
	ports, known := join.Listeners{}, map[join.Port]portState{}
	for _, port := range wanted {
		if _, repeated := known[port]; !repeated {
			known[port] = s.next(now, port, sockets[port])
			ports[port] = known[port].holder
		}
	}
	s.known = known
	return ports, nil
}

// OnOtherAddresses returns the wanted ports that programs had, at the last Scan or
// shortly before, on loopback or on another address that is not the node's.
func (s *portScanner) OnOtherAddresses() map[hostSocket]bool {
	held := map[hostSocket]bool{}
	for socket := range s.lastSeen {
		held[socket] = true
	}
	return held
}

func (s *portScanner) next(now time.Time, port join.Port, inode string) portState {
	state, seenBefore := s.known[port]
	if state.inode != inode || state.since.IsZero() {
		state.inode, state.since = inode, now
	}
	switch age := now.Sub(state.since); {
	case inode == "" && age >= restartTime:
		state.holder, state.described = "", ""
	case inode == "" || inode == state.described:
	case seenBefore && state.holder == "" && protocolOf(port) == "UDP" && age < udpProofTime:
	default:
		state.holder, state.described = describe(s.proc, inode), inode
	}
	return state
}

// sockets has the inode of a listener on each port, in the protocols that are wanted.
func (s *portScanner) sockets(now time.Time, wanted []join.Port) (map[join.Port]string, error) {
	inodes := map[join.Port]string{}
	for _, protocol := range []string{"TCP", "UDP"} {
		if !slices.ContainsFunc(wanted, func(port join.Port) bool { return protocolOf(port) == protocol }) {
			continue
		}
		listeners, err := readListeners(s.proc, protocol)
		if err != nil {
			return nil, err
		}
		for _, l := range listeners {
			if l.address.IsUnspecified() || slices.Contains(s.addresses, l.address) {
				// Of several sockets, the same one is chosen each time.
				inodes[l.port] = max(inodes[l.port], l.inode)
			} else if slices.Contains(wanted, l.port) {
				s.lastSeen[hostSocket{l.address, l.port}] = now
			}
		}
	}
	maps.DeleteFunc(s.lastSeen, func(_ hostSocket, seen time.Time) bool { return now.Sub(seen) >= restartTime })
	return inodes, nil
}

func protocolOf(port join.Port) string {
	_, protocol, _ := strings.Cut(string(port), "/")
	return protocol
}
