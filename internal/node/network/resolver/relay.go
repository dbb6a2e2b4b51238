package resolver

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"syscall"
	"time"

	"github.com/miekg/dns"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"knarr/internal/host"
)

const (
	relayIPv4 = "169.254.53.53"
	relayIPv6 = "fd6b:6e61:7272::53"

	dnsPort       = 53
	queryTimeout  = 2 * time.Second
	maxConcurrent = 256
)

// IsRelay reports whether Serve puts this address on the host.
func IsRelay(addr netip.Addr) bool { return addr.String() == relayIPv4 || addr.String() == relayIPv6 }

// Serve passes queries that arrive at addr on to the host's resolver, until
// ctx ends.
func Serve(ctx context.Context, addr netip.Addr) error {
	loopback, err := netlink.LinkByName("lo")
	if err != nil {
		return err
	}
	own := &netlink.Addr{IPNet: host.IPNet(host.SingleIP(addr)), Scope: unix.RT_SCOPE_HOST, Flags: unix.IFA_F_NODAD}
	if err := netlink.AddrReplace(loopback, own); err != nil {
		return fmt.Errorf("add %s to lo: %w", addr, err)
	}
	address := netip.AddrPortFrom(addr, dnsPort).String()
	packets, err := net.ListenPacket("udp", address)
	if errors.Is(err, syscall.EADDRINUSE) {
		// The host's resolver listens on every address, so it answers here itself.
		<-ctx.Done()
		return nil
	}
	if err != nil {
		return err
	}
	defer packets.Close()
	streams, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	defer streams.Close()

	handler := relay{slots: make(chan struct{}, maxConcurrent), self: addr}
	failed := make(chan error, 2)
	go func() { failed <- (&dns.Server{PacketConn: packets, Handler: handler}).ActivateAndServe() }()
	go func() { failed <- (&dns.Server{Listener: streams, Handler: handler}).ActivateAndServe() }()
	select {
	case <-ctx.Done():
		return nil
	case err := <-failed:
		return err
	}
}

type relay struct {
	slots chan struct{}
	self  netip.Addr
}

func (r relay) ServeDNS(w dns.ResponseWriter, query *dns.Msg) {
	answer := new(dns.Msg).SetRcode(query, dns.RcodeServerFailure)
	select {
	case r.slots <- struct{}{}:
		if forwarded := r.forward(w.LocalAddr().Network(), query); forwarded != nil {
			answer, forwarded.Compress = forwarded, true
		}
		<-r.slots
	default:
	}
	// A client that misses the answer asks again.
	_ = w.WriteMsg(answer)
}

// forward reads the host's file each time, since it changes with the network.
func (r relay) forward(network string, query *dns.Msg) *dns.Msg {
	servers := readResolvConf(hostFile).servers
	if len(servers) == 0 {
		servers = []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1})}
	}
	client := dns.Client{Net: network, Timeout: queryTimeout}
	for _, server := range servers {
		if server == r.self {
			continue
		}
		if answer, _, err := client.Exchange(query, netip.AddrPortFrom(server, dnsPort).String()); err == nil {
			return answer
		}
	}
	return nil
}
