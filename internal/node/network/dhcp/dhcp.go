// Package dhcp takes, renews and gives back one interface's IPv4 lease (RFC 2131). The CNI plugin of that name
// keeps its leases in a daemon's memory. Here a lease is a value, which can be saved and renewed after a restart.
package dhcp

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"time"

	"github.com/insomniacslk/dhcp/dhcpv4"
	"github.com/insomniacslk/dhcp/dhcpv4/nclient4"

	"knarr/internal/base/retry"
	"knarr/internal/host"
)

const (
	// firstWait doubles with each further try of a message.
	firstWait = time.Second
	// Of acquireTries, the last comes after the 30 s for which a bridge with STP blocks a new port.
	acquireTries = 6
	// acquireTimeout leaves that try 9 s.
	acquireTimeout = 40 * time.Second
	renewTries     = 2
	// minPause bounds the rate of renewals, however short the lease.
	minPause = time.Second
)

var errRefused = errors.New("the DHCP server has refused to renew it")

// Lease is an address that a server has lent.
type Lease struct {
	Address netip.Prefix
	// Router is the zero value if the server names none.
	Router, Server netip.Addr
	End            time.Time
	// renewal is not saved, so a lease that is read back is renewed at once.
	renewal time.Time
}

// Client speaks for one interface. It broadcasts every message, so it needs neither an address nor a route.
type Client struct {
	// Open returns a new socket on the interface. An error marked by retry.Permanent ends Hold.
	Open     func() (net.PacketConn, error)
	MAC      net.HardwareAddr
	Hostname string
}

func (c Client) connect(tries int) (*nclient4.Client, error) {
	conn, err := c.Open()
	if err != nil {
		return nil, err
	}
	return nclient4.NewWithConn(conn, c.MAC, nclient4.WithTimeout(firstWait), nclient4.WithRetry(tries))
}

// identify names the client by its hardware address, on which routers base their reservations.
func (c Client) identify(message *dhcpv4.DHCPv4) {
	const ethernet = 1
	message.ClientHWAddr = c.MAC
	message.UpdateOption(dhcpv4.OptClientIdentifier(append([]byte{ethernet}, c.MAC...)))
}

func (c Client) ask(message *dhcpv4.DHCPv4) {
	c.identify(message)
	message.UpdateOption(dhcpv4.OptHostName(c.Hostname))
	message.UpdateOption(dhcpv4.OptParameterRequestList(dhcpv4.OptionSubnetMask, dhcpv4.OptionRouter))
}

// Acquire takes a new lease.
func (c Client) Acquire(ctx context.Context) (Lease, error) {
	client, err := c.connect(acquireTries)
	if err != nil {
		return Lease{}, err
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(ctx, acquireTimeout)
	defer cancel()
	offer, err := client.DiscoverOffer(ctx, c.ask)
	if errors.Is(err, context.DeadlineExceeded) {
		return Lease{}, fmt.Errorf("no DHCP server has offered %s an address: "+
			"check that one runs on that network, and has addresses left", c.MAC)
	}
	if err != nil {
		return Lease{}, err
	}
	asked := time.Now()
	granted, err := client.RequestFromOffer(ctx, offer, c.ask)
	if err != nil {
		return Lease{}, fmt.Errorf("the DHCP server %s has not granted the address that it offered: %w",
			offer.ServerIdentifier(), err)
	}
	return leaseOf(granted.ACK, asked)
}

func leaseOf(ack *dhcpv4.DHCPv4, asked time.Time) (Lease, error) {
	bits, _ := ack.SubnetMask().Size()
	lifetime := ack.IPAddressLeaseTime(0)
	lease := Lease{
		Address: netip.PrefixFrom(host.Addr(ack.YourIPAddr), bits), Server: host.Addr(ack.ServerIdentifier()),
		End:     asked.Add(lifetime),
		renewal: asked.Add(max(min(ack.IPAddressRenewalTime(lifetime), lifetime/2), minPause)),
	}
	if routers := ack.Router(); len(routers) > 0 {
		lease.Router = host.Addr(routers[0])
	}
	if bits == 0 || lifetime == 0 || ack.YourIPAddr.IsUnspecified() || !lease.Server.IsValid() {
		return Lease{}, errors.New(
			"the DHCP server's answer lacks an address, a subnet mask, a lease time or its own address")
	}
	return lease, nil
}

func (c Client) renew(ctx context.Context, lease Lease) (Lease, error) {
	client, err := c.connect(renewTries)
	if err != nil {
		return Lease{}, err
	}
	defer client.Close()
	address, asked := lease.Address.Addr(), time.Now()
	request, err := dhcpv4.New(c.ask,
		dhcpv4.WithMessageType(dhcpv4.MessageTypeRequest), dhcpv4.WithClientIP(address.AsSlice()))
	if err != nil {
		return Lease{}, err
	}
	// A second server on the network may refuse what it does not know. Any server may extend the lease.
	refusal := nclient4.IsAll(
		nclient4.IsMessageType(dhcpv4.MessageTypeNak), nclient4.IsCorrectServer(lease.Server.AsSlice()))
	answer, err := client.SendAndRead(ctx, client.RemoteAddr(), request, func(answer *dhcpv4.DHCPv4) bool {
		return answer.MessageType() == dhcpv4.MessageTypeAck || refusal(answer)
	})
	if err != nil {
		return Lease{}, err
	}
	if refusal(answer) || host.Addr(answer.YourIPAddr) != address {
		return Lease{}, errRefused
	}
	renewed, err := leaseOf(answer, asked)
	// The interface keeps the settings that it has.
	renewed.Address, renewed.Router = lease.Address, lease.Router
	return renewed, err
}

// Hold renews a lease, and calls renewed each time, until ctx ends or the lease is lost. It returns the reason.
func (c Client) Hold(ctx context.Context, log *slog.Logger, lease Lease, renewed func(Lease)) error {
	for retry.Pause(ctx, time.Until(lease.renewal)) {
		next, err := c.renew(ctx, lease)
		left := time.Until(lease.End)
		switch {
		case err == nil:
			lease = next
			renewed(lease)
		case ctx.Err() != nil || errors.Is(err, errRefused) || retry.IsPermanent(err):
			return err
		case left <= 0:
			return fmt.Errorf("its lease has run out: %w", err)
		default:
			log.Warn(fmt.Sprintf("cannot renew the DHCP lease of %s on %s, which ends in %s: %v",
				c.Hostname, lease.Address.Addr(), left.Round(time.Second), err))
			lease.renewal = time.Now().Add(max(left/2, minPause))
		}
	}
	return ctx.Err()
}

// Release gives the address back.
func (c Client) Release(lease Lease) error {
	return c.tell(lease, dhcpv4.MessageTypeRelease, dhcpv4.WithClientIP(lease.Address.Addr().AsSlice()))
}

// Decline says that another machine has the address, so that the server offers a different one.
func (c Client) Decline(lease Lease) error {
	address := dhcpv4.OptRequestedIPAddress(lease.Address.Addr().AsSlice())
	return c.tell(lease, dhcpv4.MessageTypeDecline, dhcpv4.WithOption(address))
}

func (c Client) tell(lease Lease, kind dhcpv4.MessageType, address dhcpv4.Modifier) error {
	message, err := dhcpv4.New(c.identify, address, dhcpv4.WithMessageType(kind),
		dhcpv4.WithOption(dhcpv4.OptServerIdentifier(lease.Server.AsSlice())))
	if err != nil {
		return err
	}
	conn, err := c.Open()
	if err != nil {
		return err
	}
	defer conn.Close()
	_, err = conn.WriteTo(message.ToBytes(), nclient4.DefaultServers)
	return err
}
