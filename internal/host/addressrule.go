package host

import (
	"cmp"
	"net/netip"
)

// AddressRule says how to find the node's address in each of the cluster's IP families.
type AddressRule struct {
	PodRanges []netip.Prefix
	// Given and Interface are the user's --node-ip and --flannel-iface.
	Given     []netip.Addr
	Interface string
	// Original are the addresses with which this run of knarr began. The node goes back to them when it can.
	Original []netip.Addr
}

// Resolve returns the present addresses.
func (r AddressRule) Resolve() ([]netip.Addr, error) {
	var addresses []netip.Addr
	for _, pods := range r.PodRanges {
		addr, err := r.resolveFor(pods)
		if err != nil {
			return nil, err
		}
		addresses = append(addresses, addr)
	}
	return addresses, nil
}

func (r AddressRule) resolveFor(pods netip.Prefix) (netip.Addr, error) {
	given := InFamily(r.Given, pods)
	if given.IsValid() {
		if _, err := InterfaceOf(given); err != nil {
			return given, err
		}
	}
	preferred := cmp.Or(given, r.original(pods))
	if r.Interface != "" {
		onInterface, err := AddressOn(r.Interface, pods, preferred)
		return cmp.Or(given, onInterface), err
	}
	if preferred.IsValid() {
		return preferred, nil
	}
	return NodeAddress(pods)
}
