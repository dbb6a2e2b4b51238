package resident

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/vishvananda/netlink"

	"knarr/internal/args"
	"knarr/internal/host"
	"knarr/internal/retry"
	"knarr/internal/supervisor"
)

// settleTime lets a DHCP client finish replacing an address and its routes.
const settleTime = time.Second

// awaitNewAddress returns once the host has lost one of the node's addresses
// and has another to take. While the old one is there, the node stays on it.
func awaitNewAddress(ctx context.Context, rule host.AddressRule, current []netip.Addr) error {
	for ctx.Err() == nil {
		lost := func() bool {
			return slices.ContainsFunc(current, func(addr netip.Addr) bool {
				_, err := host.InterfaceOf(addr)
				return err != nil
			})
		}
		awaitAddressEvents(ctx, lost)
		if !retry.Pause(ctx, settleTime) || !lost() {
			continue
		}
		if next, err := rule.Resolve(); err == nil && !slices.Equal(next, current) {
			return supervisor.Outdated{Reason: fmt.Sprintf("this host's address has changed from %s to %s", args.List(current), args.List(next))}
		}
	}
	return ctx.Err()
}

// awaitAddressEvents returns when done holds, or when the kernel's events are
// interrupted, so the caller must look for itself.
func awaitAddressEvents(ctx context.Context, done func() bool) {
	events := make(chan netlink.AddrUpdate)
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	if netlink.AddrSubscribe(events, ctx.Done()) != nil {
		return
	}
	if done() {
		stop()
	}
	// The channel is read to its end, which frees the subscription.
	for range events {
		if done() {
			stop()
		}
	}
}
