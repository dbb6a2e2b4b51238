package flannel

import (
	"context"
	"errors"
	"fmt"
	"net/netip"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"knarr/internal/host"
)

// flannelReqID marks the IPsec policies and states that flannel makes.
const flannelReqID = 11

// prunePolicies deletes flannel's IPsec policies within pods that are not wanted.
func prunePolicies(pods netip.Prefix, wanted func(local, remote end) bool) error {
	policies, err := netlink.XfrmPolicyList(netlink.FAMILY_V4)
	for _, policy := range policies {
		if len(policy.Tmpls) != 1 || policy.Tmpls[0].Reqid != flannelReqID || !isInside(host.Prefix(policy.Dst), pods) {
			continue
		}
		local := end{subnet: host.Prefix(policy.Src), public: host.Addr(policy.Tmpls[0].Src)}
		remote := end{subnet: host.Prefix(policy.Dst), public: host.Addr(policy.Tmpls[0].Dst)}
		if policy.Dir != netlink.XFRM_DIR_OUT {
			local, remote = remote, local
		}
		if !wanted(local, remote) {
			// flannel may be deleting it too.
			if failure := netlink.XfrmPolicyDel(&policy); !errors.Is(failure, unix.ENOENT) {
				err = errors.Join(err, failure)
			}
		}
	}
	if err != nil {
		return fmt.Errorf("clean up IPsec policies: %w", err)
	}
	return nil
}

// removeIPSec also deletes the keys that a killed charon leaves in the kernel.
func removeIPSec(pods netip.Prefix) error {
	states, err := netlink.XfrmStateList(netlink.FAMILY_V4)
	for _, state := range states {
		if state.Reqid == flannelReqID {
			// It may have expired meanwhile.
			_ = netlink.XfrmStateDel(&state)
		}
	}
	return errors.Join(err, prunePolicies(pods, func(_, _ end) bool { return false }))
}

// From linux/xfrm.h.
const (
	xfrmStateGroup  = 1 << (3 - 1)
	xfrmPolicyGroup = 1 << (4 - 1)
)

func watchPolicies(ctx context.Context, deleted func()) error {
	return host.WatchKernel(ctx, unix.NETLINK_XFRM, xfrmPolicyGroup, deleted,
		nl.XFRM_MSG_DELPOLICY, nl.XFRM_MSG_FLUSHPOLICY)
}

func watchKeys(ctx context.Context, flushed func()) error {
	return host.WatchKernel(ctx, unix.NETLINK_XFRM, xfrmStateGroup, flushed, nl.XFRM_MSG_FLUSHSA)
}
