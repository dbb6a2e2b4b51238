package firewall

import (
	"context"
	"errors"
	"net/netip"

	"knarr/internal/base/retry"
)

// AwaitLostServices returns an error once kube-proxy's nftables table has been
// deleted. Left running, kube-proxy would take up to an hour to write it again.
func AwaitLostServices(ctx context.Context, ranges []netip.Prefix) error {
	deleted, err := NotifyNFT(ctx, func(e NFTEvent) bool { return e.Table == "kube-proxy" && e.DeletesTable })
	if err != nil {
		return err
	}
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-deleted:
		}
		// Meanwhile the other rules are restored, and a reload of several steps ends.
		retry.Pause(ctx, 5*settleTime)
		for _, services := range ranges {
			family := Family{Cluster: services}.nftFamily()
			if _, err := run(ctx, "", "nft", "--terse", "list", "table", family, "kube-proxy"); err != nil {
				return errors.New("something deleted the nftables rules of Services, " +
					"which only a new start brings back; pods keep running")
			}
		}
	}
}
