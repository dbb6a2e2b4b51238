package balancers

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/netip"
	"time"

	"github.com/rootless-containers/rootlesskit/v2/pkg/port/builtin/parent/udp/udpproxy"

	"knarr/internal/base/retry"
	"knarr/internal/protocol/tunnel"
)

const (
	dialTimeout = 10 * time.Second
	// maxUDPClients bounds a relay's memory, since each client has a socket and a buffer.
	maxUDPClients = 128
	// The highest privileged ports are assigned to no protocol in common use.
	firstUnprivileged, lowestSpare = 1024, 1000
)

// relayRoute is a port on localhost, and the Service's cluster address that it leads to.
type relayRoute struct {
	// Protocol is tcp or udp.
	Protocol string
	Port     uint16
	Service  netip.AddrPort
	// Indirect has the relay listen on a spare port, so that the host's programs can
	// still take Port. The packet filter must then lead there.
	Indirect bool
}

// relayAddress is that of localhost in the IP family of the given address.
func relayAddress(like netip.Addr) netip.Addr {
	if like.Is4() {
		return netip.AddrFrom4([4]byte{127, 0, 0, 1})
	}
	return netip.IPv6Loopback()
}

type relay struct {
	io.Closer
	address netip.AddrPort
}

// relaySet holds a relay for each route. The zero value has none.
type relaySet struct{ open map[relayRoute]relay }

// Set closes the relays of other routes, and returns where those of the given ones
// listen. A route whose port is taken is left out until a later call finds it free.
func (r *relaySet) Set(ctx context.Context, log *slog.Logger, routes []relayRoute) map[relayRoute]netip.AddrPort {
	kept := map[relayRoute]relay{}
	for _, route := range routes {
		if running, found := r.open[route]; found {
			kept[route] = running
			delete(r.open, route)
		}
	}
	for _, unwanted := range r.open {
		unwanted.Close()
	}
	r.open = kept
	addresses := map[relayRoute]netip.AddrPort{}
	for _, route := range routes {
		if _, found := r.open[route]; !found {
			started, err := route.start(ctx)
			if err != nil {
				log.Warn("a Service cannot answer on localhost: " + err.Error())
				continue
			}
			r.open[route] = started
		}
		addresses[route] = r.open[route].address
	}
	return addresses
}

func (r relayRoute) start(ctx context.Context) (relay, error) {
	if !r.Indirect {
		return r.listen(ctx, r.Port)
	}
	if r.Port >= firstUnprivileged {
		return r.listen(ctx, 0)
	}
	// The rules outlast knarr. They must not lead from a privileged port to one that any user can then take.
	for spare := uint16(firstUnprivileged - 1); spare >= lowestSpare; spare-- {
		if started, err := r.listen(ctx, spare); err == nil {
			return started, nil
		}
	}
	return relay{}, fmt.Errorf("port %d needs a relay on a port from %d to %d, and all are taken",
		r.Port, lowestSpare, firstUnprivileged-1)
}

func (r relayRoute) listen(ctx context.Context, port uint16) (relay, error) {
	address := netip.AddrPortFrom(relayAddress(r.Service.Addr()), port)
	if r.Protocol == "udp" {
		socket, err := net.ListenUDP("udp", net.UDPAddrFromAddrPort(address))
		if err != nil {
			return relay{}, err
		}
		go r.relayUDP(socket)
		return relay{socket, netip.AddrPortFrom(address.Addr(), socket.LocalAddr().(*net.UDPAddr).AddrPort().Port())}, nil
	}
	listener, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(address))
	if err != nil {
		return relay{}, err
	}
	go r.relayTCP(ctx, listener)
	return relay{listener, netip.AddrPortFrom(address.Addr(), listener.Addr().(*net.TCPAddr).AddrPort().Port())}, nil
}

func (r relayRoute) relayTCP(ctx context.Context, listener *net.TCPListener) {
	for {
		client, err := listener.AcceptTCP()
		if err != nil {
			// The process may be out of descriptors for a while.
			if errors.Is(err, net.ErrClosed) || !retry.Pause(ctx, 100*time.Millisecond) {
				return
			}
			continue
		}
		go func() {
			service, err := (&net.Dialer{Timeout: dialTimeout}).DialContext(ctx, "tcp", r.Service.String())
			if err != nil {
				// A reset is the nearest thing to the refusal that a direct client gets.
				_ = client.SetLinger(0)
				client.Close()
				return
			}
			tunnel.Splice(client, service)
		}()
	}
}

func (r relayRoute) relayUDP(socket *net.UDPConn) {
	var recent []*net.UDPConn
	proxy := udpproxy.UDPProxy{LogWriter: io.Discard, Listener: socket, BackendDial: func() (*net.UDPConn, error) {
		if len(recent) == maxUDPClients {
			recent[0].Close()
			recent = recent[1:]
		}
		service, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(r.Service))
		if err == nil {
			recent = append(recent, service)
		}
		return service, err
	}}
	proxy.Run()
	proxy.Close()
}
