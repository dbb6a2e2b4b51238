package podports

import (
	"errors"
	"slices"

	"golang.org/x/sys/unix"

	"knarr/pkg/daemons/config"
)

// allocator decides which port each want has. A number serves one target, whatever its protocol.
type allocator struct {
	ledger
	ports config.PortRange
	// reserve keeps the host's programs from a port until release is called. It fails if one has it.
	reserve func(protocol string, port int) (release func(), err error)
	// held has the release of each lease's port.
	held map[int]func()
}

// resume keeps those of an earlier run's leases whose ports are still to be had.
func (a *allocator) resume(saved ledger) {
	a.ledger, a.held = ledger{Last: saved.Last}, map[int]func(){}
	for _, one := range saved.Leases {
		if a.take(one.Protocol, one.NodePort) {
			a.Leases = append(a.Leases, one)
		}
	}
}

func (a *allocator) take(protocol string, port int) bool {
	if !a.ports.Contains(port) || a.held[port] != nil {
		return false
	}
	release, err := a.reserve(protocol, port)
	if err == nil {
		a.held[port] = release
	}
	return err == nil
}

// settle gives each want a lease, and ends all others. It returns the wants for which no port is left.
func (a *allocator) settle(wants []want, ofOthers map[int]bool) (unserved []want) {
	wanted, kept := map[target]bool{}, map[target]int{}
	for _, w := range wants {
		wanted[w.target] = true
	}
	for _, one := range a.Leases {
		if wanted[one.target] && !ofOthers[one.NodePort] && kept[one.target] == 0 {
			kept[one.target] = one.NodePort
			continue
		}
		a.held[one.NodePort]()
		delete(a.held, one.NodePort)
	}
	a.Leases = nil
	var exhausted []string
	for _, w := range wants {
		port := kept[w.target]
		if port == 0 && !slices.Contains(exhausted, w.Protocol) {
			port = a.takeNext(w.Protocol, ofOthers)
		}
		if port == 0 {
			unserved, exhausted = append(unserved, w), append(exhausted, w.Protocol)
		} else {
			a.Leases = append(a.Leases, lease{w, port})
		}
	}
	return unserved
}

// takeNext returns zero if no port is free.
func (a *allocator) takeNext(protocol string, ofOthers map[int]bool) int {
	port := a.Last
	for range a.ports.Size() {
		port++
		if !a.ports.Contains(port) {
			port = a.ports.First
		}
		if !ofOthers[port] && a.take(protocol, port) {
			a.Last = port
			return port
		}
	}
	return 0
}

// reserve binds a socket on all addresses. It does not listen, so a port without a rule refuses connections.
func reserve(protocol string, port int) (release func(), err error) {
	kind := unix.SOCK_STREAM | unix.SOCK_CLOEXEC
	if protocol == "udp" {
		kind = unix.SOCK_DGRAM | unix.SOCK_CLOEXEC
	}
	var address unix.Sockaddr = &unix.SockaddrInet6{Port: port}
	socket, err := unix.Socket(unix.AF_INET6, kind, 0)
	if errors.Is(err, unix.EAFNOSUPPORT) {
		address = &unix.SockaddrInet4{Port: port}
		socket, err = unix.Socket(unix.AF_INET, kind, 0)
	}
	if err != nil {
		return nil, err
	}
	// The first fails without IPv6. The second keeps datagrams that nobody reads from taking memory.
	_ = unix.SetsockoptInt(socket, unix.IPPROTO_IPV6, unix.IPV6_V6ONLY, 0)
	_ = unix.SetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_RCVBUF, 0)
	release = func() { _ = unix.Close(socket) }
	if err := unix.Bind(socket, address); err != nil {
		release()
		return nil, err
	}
	return release, nil
}
