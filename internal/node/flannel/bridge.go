package flannel

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"knarr/internal/host"
)

const bridgeName = "cni0"

// bridge is the switch that this node's pods are plugged into. The CNI plugin
// would make it too, but only when the next pod starts.
type bridge struct {
	log *slog.Logger
	mac net.HardwareAddr
	// ports has the indexes of the devices that were last seen on it.
	ports map[int]bool
}

func (b *bridge) ensure(subnets []netip.Prefix, mtu int) error {
	link, err := netlink.LinkByName(bridgeName)
	if errors.As(err, new(netlink.LinkNotFoundError)) {
		link = &netlink.Bridge{LinkAttrs: netlink.LinkAttrs{Name: bridgeName, HardwareAddr: b.mac, MTU: mtu, TxQLen: -1}}
		err = netlink.LinkAdd(link)
	}
	if err == nil && link.Attrs().Flags&net.FlagUp == 0 {
		err = netlink.LinkSetUp(link)
	}
	if err == nil {
		err = errors.Join(b.ensurePorts(link, mtu), b.ensureGateways(link, subnets))
	}
	if err != nil {
		return fmt.Errorf("set up %s: %w", bridgeName, err)
	}
	return nil
}

func (b *bridge) ensurePorts(link netlink.Link, mtu int) error {
	devices, err := netlink.LinkList()
	if err != nil {
		return err
	}
	ports := map[int]bool{}
	for _, device := range devices {
		attrs := device.Attrs()
		if attrs.MasterIndex == 0 && b.ports[attrs.Index] {
			// If this fails because the pod has just gone, the next try will not see it.
			if err := errors.Join(netlink.LinkSetMaster(device, link), netlink.LinkSetHairpin(device, true)); err != nil {
				return err
			}
		} else if attrs.MasterIndex != link.Attrs().Index {
			continue
		}
		// A pod keeps the MTU that it started with, and a bridge drops larger frames silently.
		ports[attrs.Index], mtu = true, min(mtu, attrs.MTU)
	}
	b.ports = ports
	if link.Attrs().MTU == mtu {
		return nil
	}
	return netlink.LinkSetMTU(link, mtu)
}

func (b *bridge) ensureGateways(link netlink.Link, subnets []netip.Prefix) error {
	var wanted []netip.Prefix
	for _, subnet := range subnets {
		wanted = append(wanted, netip.PrefixFrom(gateway(subnet), subnet.Bits()))
	}
	present := addressesOf(link)
	var errs []error
	for _, addr := range present {
		if addr.Addr().IsGlobalUnicast() && !slices.Contains(wanted, addr) {
			b.log.Warn(fmt.Sprintf("this node's pod subnet is no longer %s: delete the pods that still run in it", addr.Masked()))
			errs = append(errs, netlink.AddrDel(link, &netlink.Addr{IPNet: host.IPNet(addr)}))
		}
	}
	routes, err := listRoutes()
	for _, addr := range wanted {
		switch {
		case !slices.Contains(present, addr):
			errs = append(errs, netlink.AddrReplace(link, &netlink.Addr{IPNet: host.IPNet(addr), Flags: unix.IFA_F_NODAD}))
		case err == nil && !hasRoute(routes, addr.Masked(), link.Attrs().Index):
			errs = append(errs, netlink.RouteReplace(&netlink.Route{Dst: host.IPNet(addr.Masked()), LinkIndex: link.Attrs().Index, Scope: netlink.SCOPE_LINK}))
		}
	}
	return errors.Join(append(errs, err)...)
}

func removeBridge() error {
	link, err := netlink.LinkByName(bridgeName)
	if err != nil {
		return nil //nolint:nilerr // there is none
	}
	return netlink.LinkDel(link)
}
