package secondary

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"time"

	"knarr/internal/host"
	"knarr/internal/node/network/neighbour"
)

const (
	probes        = 3
	probeInterval = 200 * time.Millisecond
)

// takenError says who has an address.
type takenError struct {
	address netip.Addr
	holder  string
}

func (e takenError) Error() string { return fmt.Sprintf("%s is in use by %s", e.address, e.holder) }

// checkFree asks the link's network who has an address. No node knows what the others have handed out.
func (s sandbox) checkFree(ctx context.Context, l link, address netip.Addr) error {
	// A macvlan cannot hear its own host.
	own, err := net.InterfaceAddrs()
	if err != nil {
		return err
	}
	if slices.ContainsFunc(own, func(a net.Addr) bool { return host.Addr(a.(*net.IPNet).IP) == address }) {
		return takenError{address, "this node"}
	}
	heard := make(chan neighbour.Message, 16)
	wire, err := s.listen(l, address, func(message neighbour.Message) {
		// This goroutine is the only sender.
		if message.Address == address && len(heard) < cap(heard) {
			heard <- message
		}
	})
	if err != nil {
		return err
	}
	defer wire.Close()
	return contend(ctx, l.MAC, func() error { return wire.Probe(address) }, heard)
}

func (s sandbox) announce(l link, address netip.Addr) error {
	wire, err := s.listen(l, address, func(neighbour.Message) {})
	if err != nil {
		return err
	}
	defer wire.Close()
	return wire.Announce(address)
}

func (s sandbox) listen(l link, like netip.Addr, heard func(neighbour.Message)) (wire *neighbour.Link, err error) {
	device, err := s.interfaceOf(l)
	if err != nil {
		return nil, err
	}
	err = s.Net.do(func() (err error) {
		wire, err = neighbour.Open(*device, like.Is6(), heard)
		return err
	})
	return wire, err
}

// contend probes for an address until nobody has objected for long enough. Of two interfaces that want
// it at once, the one with the lower hardware address gets it. If both gave way, they would meet again at the next.
func contend(ctx context.Context, own net.HardwareAddr, probe func() error, heard <-chan neighbour.Message) error {
	for sent := 0; sent < probes; sent++ {
		if err := probe(); err != nil {
			return fmt.Errorf("ask the network whether the address is free: %w", err)
		}
		next := time.After(probeInterval)
		for waiting := true; waiting; {
			select {
			case <-ctx.Done():
				return context.Cause(ctx)
			case <-next:
				waiting = false
			case message := <-heard:
				if !message.IsProbe || bytes.Compare(message.Sender, own) < 0 {
					return takenError{message.Address, message.Sender.String()}
				}
				// The rival may have missed the probes so far.
				sent = -1
			}
		}
	}
	return nil
}
