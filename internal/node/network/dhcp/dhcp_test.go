package dhcp

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/insomniacslk/dhcp/dhcpv4"
)

// wire is a socket to a server that answers with a type of message, or is silent if that is none.
type wire struct {
	net.PacketConn
	answer  func(*dhcpv4.DHCPv4) dhcpv4.MessageType
	replies chan []byte
}

func (w wire) WriteTo(packet []byte, _ net.Addr) (int, error) {
	request, err := dhcpv4.FromBytes(packet)
	if err != nil {
		return 0, err
	}
	kind := w.answer(request)
	reply, err := dhcpv4.NewReplyFromRequest(request, dhcpv4.WithMessageType(kind), dhcpv4.WithLeaseTime(3600),
		dhcpv4.WithYourIP(net.IP{192, 0, 2, 9}), dhcpv4.WithNetmask(net.CIDRMask(24, 32)),
		dhcpv4.WithRouter(net.IP{192, 0, 2, 1}), dhcpv4.WithOption(dhcpv4.OptServerIdentifier(net.IP{192, 0, 2, 2})))
	if err == nil && kind != dhcpv4.MessageTypeNone {
		w.replies <- reply.ToBytes()
	}
	return len(packet), err
}

func (w wire) ReadFrom(buffer []byte) (int, net.Addr, error) {
	if reply, open := <-w.replies; open {
		return copy(buffer, reply), nil, nil
	}
	return 0, nil, net.ErrClosed
}

func (w wire) Close() error {
	close(w.replies)
	return nil
}

// clientOf has a server that grants new leases, and leaves renewals to a function.
func clientOf(renewal func() dhcpv4.MessageType) Client {
	answer := func(request *dhcpv4.DHCPv4) dhcpv4.MessageType {
		switch {
		case request.MessageType() == dhcpv4.MessageTypeDiscover:
			return dhcpv4.MessageTypeOffer
		case request.ClientIPAddr.IsUnspecified():
			return dhcpv4.MessageTypeAck
		}
		return renewal()
	}
	return Client{MAC: net.HardwareAddr{2, 0, 0, 0, 0, 1}, Hostname: "pod", Open: func() (net.PacketConn, error) {
		return wire{answer: answer, replies: make(chan []byte, 1)}, nil
	}}
}

func TestHold(t *testing.T) {
	const ack, nak, silence = dhcpv4.MessageTypeAck, dhcpv4.MessageTypeNak, dhcpv4.MessageTypeNone
	for _, c := range []struct {
		name string
		// The server answers with before until the time change, and with after from then on.
		before, after dhcpv4.MessageType
		change        time.Duration
		// down is how long after the lease was taken a new process reads it back.
		down     time.Duration
		renewals []int
		end      int
		reason   string
	}{
		{"renewed at half time", ack, ack, 0, 0, []int{30, 60, 90}, 100, "deadline"},
		{"the server is away for a while", silence, ack, 40 * time.Minute, 0, []int{45, 75}, 100, "deadline"},
		{"the server is gone", silence, silence, 0, 0, nil, 60, "has run out"},
		{"refused", ack, nak, 40 * time.Minute, 0, []int{30}, 60, "refused"},
		{"read back", ack, ack, 0, 5 * time.Minute, []int{5, 35, 65, 95}, 100, "deadline"},
		{"read back after its end", ack, ack, 0, 80 * time.Minute, []int{80}, 100, "deadline"},
		{"read back after its end, with no server", silence, silence, 0, 80 * time.Minute, nil, 80, "has run out"},
	} {
		synctest.Test(t, func(t *testing.T) {
			start := time.Now()
			minute := func() int { return int(time.Since(start).Minutes()) }
			ctx, cancel := context.WithTimeout(t.Context(), 100*time.Minute)
			defer cancel()
			client := clientOf(func() dhcpv4.MessageType {
				if time.Since(start) < c.change {
					return c.before
				}
				return c.after
			})
			lease, err := client.Acquire(ctx)
			if got := fmt.Sprint(lease.Address, lease.Router, lease.Server); got != "192.0.2.9/24 192.0.2.1 192.0.2.2" {
				t.Fatalf("got %s, %v", got, err)
			}
			if c.down > 0 {
				time.Sleep(c.down)
				lease.renewal = time.Time{}
			}
			var renewals []int
			note := func(Lease) { renewals = append(renewals, minute()) }
			err = client.Hold(ctx, slog.New(slog.DiscardHandler), lease, note)
			if fmt.Sprint(renewals) != fmt.Sprint(c.renewals) || minute() != c.end ||
				!strings.Contains(err.Error(), c.reason) {
				t.Errorf("%s: renewed in the minutes %v, and ended in %d with: %v", c.name, renewals, minute(), err)
			}
		})
	}
}

func TestSilenceIsReportedAfterSTPsDelay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, start, last := clientOf(nil), time.Now(), time.Now()
		silent := func(*dhcpv4.DHCPv4) dhcpv4.MessageType {
			last = time.Now()
			return dhcpv4.MessageTypeNone
		}
		client.Open = func() (net.PacketConn, error) { return wire{answer: silent, replies: make(chan []byte)}, nil }
		_, err := client.Acquire(t.Context())
		if !strings.Contains(fmt.Sprint(err), "no DHCP server") || last.Sub(start) <= 30*time.Second ||
			time.Since(start) > time.Minute {
			t.Errorf("it last asked after %s, and gave up after %s with: %v", last.Sub(start), time.Since(start), err)
		}
	})
}
