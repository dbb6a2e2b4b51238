package netprobe

import (
	"errors"
	"net"
	"net/netip"
	"os"
	"syscall"
	"time"

	"golang.org/x/net/icmp"
	"golang.org/x/net/ipv4"
	"golang.org/x/net/ipv6"

	"knarr/internal/protocol/wire"
)

// probeHost tries two protocols, since firewalls often drop one of them.
func probeHost(target netip.AddrPort) wire.Answer {
	answers := make(chan wire.Answer, 2)
	go func() { answers <- ping(target.Addr()) }()
	go func() { answers <- dial(target) }()
	best := wire.Silent
	for range cap(answers) {
		switch answer := <-answers; answer {
		case wire.Replied:
			return answer
		case wire.Refused:
			best = answer
		}
	}
	return best
}

func dial(target netip.AddrPort) wire.Answer {
	conn, err := net.DialTimeout("tcp", target.String(), peerTimeout)
	if errors.Is(err, syscall.ECONNREFUSED) {
		return wire.Refused
	}
	if err != nil {
		return wire.Silent
	}
	conn.Close()
	return wire.Replied
}

func ping(target netip.Addr) wire.Answer {
	network, request, reply := "ip4:1", icmp.Type(ipv4.ICMPTypeEcho), icmp.Type(ipv4.ICMPTypeEchoReply)
	if target.Is6() {
		network, request, reply = "ip6:58", ipv6.ICMPTypeEchoRequest, ipv6.ICMPTypeEchoReply
	}
	conn, err := net.DialIP(network, nil, &net.IPAddr{IP: target.AsSlice()})
	if err != nil {
		return wire.Silent
	}
	defer conn.Close()
	buffer := make([]byte, 1500)
	for sequence := range attempts {
		packet, err := (&icmp.Message{Type: request, Body: &icmp.Echo{ID: wire.Port, Seq: sequence}}).Marshal(nil)
		if errors.Join(err, conn.SetDeadline(time.Now().Add(peerTimeout/attempts))) != nil {
			break
		}
		// A packet that cannot be sent counts as lost.
		_, _ = conn.Write(packet)
		for {
			// Unlike Read, this strips the IPv4 header.
			length, from, err := conn.ReadFromIP(buffer)
			if errors.Is(err, os.ErrDeadlineExceeded) {
				break
			}
			// Until it was connected, the socket took the answers to other pings too.
			if err != nil || !from.IP.Equal(target.AsSlice()) {
				continue
			}
			message, err := icmp.ParseMessage(reply.Protocol(), buffer[:length])
			if err == nil && message.Type == reply {
				return wire.Replied
			}
		}
	}
	return wire.Silent
}
