package resident

import (
	"context"
	"fmt"
	"log/slog"
	"net/netip"
	"slices"
	"time"

	"github.com/vishvananda/netlink"

	"knarr/internal/base/args"
	"knarr/internal/base/retry"
	"knarr/internal/daemon/supervisor"
	"knarr/internal/host"
)

// settleTime lets a DHCP client finish replacing an address and its routes.
const settleTime = time.Second

// awaitNewAddress returns once the node should move to another address.
func awaitNewAddress(ctx context.Context, log *slog.Logger, rule host.AddressRule, current []netip.Addr) error {
	for ctx.Err() == nil {
		awaitAddressEvents(ctx, func() bool {
			next, err := rule.Review(current)
			return err != nil || !slices.Equal(next, current)
		})
		if !retry.Pause(ctx, settleTime) {
			continue
		}
		switch next, err := rule.Review(current); {
		case err != nil:
			log.Warn(err.Error())
		case !slices.Equal(next, current):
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
