package flannel

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"

	"github.com/flannel-io/flannel/pkg/backend"

	"knarr/internal/host"
)

// uplink is the interface that carries the pod network between nodes.
type uplink struct {
	device *net.Interface
	// local are its addresses, and public those at which other nodes reach them.
	local, public []netip.Addr
	podMTU        int
}

func (p *plan) findUplink() (up uplink, err error) {
	for _, pods := range p.ranges {
		local, public, err := p.addresses(pods)
		if err != nil {
			return up, err
		}
		device, err := host.InterfaceOf(local)
		if err != nil {
			return up, err
		}
		// Only wireguard leaves the choice of interface to the kernel.
		if up.device != nil && up.device.Index != device.Index && !p.is(wireguard) {
			return up, fmt.Errorf("%s needs both IP families on one interface, but %s is on %s and %s on %s: "+
				"set --flannel-iface",
				p.conf.Backend.Type, up.local[0], up.device.Name, local, device.Name)
		}
		if up.device == nil || device.MTU < up.device.MTU {
			up.device = device
		}
		up.local, up.public = append(up.local, local), append(up.public, public)
	}
	if up.device.Flags&net.FlagLoopback != 0 {
		// An address on lo is routed through other interfaces.
		up.device.MTU = 1500
	}
	up.podMTU, err = p.podMTU(up.device)
	return up, err
}

func (p *plan) addresses(pods netip.Prefix) (local, public netip.Addr, err error) {
	agent := p.node.AgentConfig
	local = host.InFamily(agent.NodeIPs, pods)
	if external := host.InFamily(agent.NodeExternalIPs, pods); p.node.Flannel.ExternalIP && external.IsValid() {
		public = external
		if _, err := host.InterfaceOf(external); err == nil {
			local = external
		}
	}
	if p.node.FlannelIface != "" {
		local, err = host.AddressOn(p.node.FlannelIface, pods, local)
		if err != nil {
			return local, public, err
		}
	}
	public = cmp.Or(public, local)
	if public != local && !p.crossesNAT() {
		err = fmt.Errorf("%s cannot cross NAT, and the external address %s is not on the pod network's interface: "+
			"use vxlan or wireguard, or remove --flannel-external-ip",
			p.conf.Backend.Type, public)
	}
	return local, public, err
}

func (p *plan) crossesNAT() bool { return p.is(vxlan) || p.is(wireguard) }

func (p *plan) podMTU(device *net.Interface) (int, error) {
	const smallestIPv6MTU = 1280
	overhead, _ := p.conf.overhead()
	mtu := cmp.Or(p.node.FlannelMTU, cmp.Or(p.conf.Backend.MTU, device.MTU)-overhead)
	switch {
	case mtu > device.MTU-overhead && device.Flags&net.FlagLoopback == 0:
		return 0, fmt.Errorf("pods cannot have an MTU of %d: %s has %d, of which %s takes %d; "+
			"lower --flannel-mtu, or MTU in --flannel-conf",
			mtu, device.Name, device.MTU, p.conf.Backend.Type, overhead)
	case mtu < smallestIPv6MTU && p.conf.EnableIPv6:
		return 0, fmt.Errorf("pods would have an MTU of %d, and IPv6 needs %d: raise --flannel-mtu or the MTU of %s",
			mtu, smallestIPv6MTU, device.Name)
	}
	return mtu, nil
}

// external gives flannel the local addresses throughout, since vxlan sends from
// the ones that it takes to be public.
func (up uplink) external(backendType string) *backend.ExternalInterface {
	device := *up.device
	if backendType == vxlan && device.Flags&net.FlagLoopback != 0 {
		device.Index = 0
	}
	external := &backend.ExternalInterface{Iface: &device, IfaceName: device.Name}
	for _, addr := range up.local {
		if addr.Is4() {
			external.IfaceAddr, external.ExtAddr = addr.AsSlice(), addr.AsSlice()
		} else {
			external.IfaceV6Addr, external.ExtV6Addr = addr.AsSlice(), addr.AsSlice()
		}
	}
	return external
}
