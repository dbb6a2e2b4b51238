package host

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

func assignmentOf(addr netip.Addr) (netlink.Addr, bool) {
	assigned, _ := netlink.AddrList(nil, Family(addr))
	i := slices.IndexFunc(assigned, func(candidate netlink.Addr) bool { return Addr(candidate.IP) == addr })
	if i < 0 {
		return netlink.Addr{}, false
	}
	return assigned[i], true
}

func looksFloating(addr netip.Addr) bool {
	assigned, present := assignmentOf(addr)
	return present && mayFloat(assigned)
}

// original returns the run's original address while the host has it. If that may be a
// floating one, taken at boot before there was another, the interface's own replaces it.
func (r AddressRule) original(pods netip.Prefix) netip.Addr {
	original := InFamily(r.Original, pods)
	assigned, present := assignmentOf(original)
	if !present || assigned.Flags&(unix.IFA_F_DEPRECATED|unix.IFA_F_TENTATIVE) != 0 {
		return netip.Addr{}
	}
	if !mayFloat(assigned) {
		return original
	}
	if best, found := stableAddress(assigned.LinkIndex, pods); found && !looksFloating(best) {
		return best
	}
	return original
}

// Review returns the addresses that a running node should have. The node keeps an address that the host
// still has, unless its original address is back, and never moves to what may be a floating address.
// An error says why the node must wait.
func (r AddressRule) Review(current []netip.Addr) ([]netip.Addr, error) {
	wanted := slices.Clone(current)
	for i, pods := range r.PodRanges {
		_, present := assignmentOf(current[i])
		original := r.original(pods)
		if present && (!original.IsValid() || original == current[i]) {
			continue
		}
		switch next, err := r.resolveFor(pods); {
		case err == nil && next == original:
			wanted[i] = next
		case present:
			// The user's options rule the original out.
		case err != nil:
			return current, fmt.Errorf("this host has lost the node's address %s: %w", current[i], err)
		case looksFloating(next):
			return current, fmt.Errorf("this host has lost the node's address %s, and %s may be a floating one: "+
				"waiting for another. To take it, restart knarr", current[i], next)
		default:
			wanted[i] = next
		}
	}
	return wanted, nil
}
