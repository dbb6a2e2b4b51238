package flannel

import (
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"knarr/internal/base/atomicfile"
	"knarr/internal/host"
	"knarr/internal/host/datadir"
	"knarr/internal/node/network/firewall"
)

const (
	bridgeName = firewall.PodBridge
	// portsFile has the indexes of the devices that were last seen on the bridge.
	portsFile = datadir.RunDir + "/bridge-ports"
)

// bridge is the switch that this node's pods are plugged into. The CNI plugin
// would make it too, but only when the next pod starts.
type bridge struct {
	log *slog.Logger
	mac net.HardwareAddr
	// filtered is the index of the device that ensureFiltered has set up.
	filtered int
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
		err = errors.Join(b.ensureFiltered(link.Attrs().Index), b.ensurePorts(link, mtu), b.ensureGateways(link, subnets))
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
	// Without the earlier ports, only the repair of a deleted bridge is incomplete.
	earlier, _ := atomicfile.ReadJSON[[]int](portsFile)
	var ports []int
	for _, device := range devices {
		attrs := device.Attrs()
		if attrs.MasterIndex == 0 && slices.Contains(earlier, attrs.Index) {
			// If this fails because the pod has just gone, the next try will not see it.
			err := errors.Join(netlink.LinkSetMaster(device, link), netlink.LinkSetHairpin(device, true))
			if err != nil {
				return err
			}
		} else if attrs.MasterIndex != link.Attrs().Index {
			continue
		}
		// A pod keeps the MTU that it started with, and a bridge drops larger frames silently.
		ports, mtu = append(ports, attrs.Index), min(mtu, attrs.MTU)
	}
	if link.Attrs().MTU != mtu {
		if err := netlink.LinkSetMTU(link, mtu); err != nil {
			return err
		}
	}
	saved, err := json.Marshal(ports)
	return errors.Join(err, atomicfile.Write(portsFile, saved, 0o644))
}

// ensureFiltered keeps policy and Services working between a node's pods when
// the host-wide settings are reset, as libvirt's are.
func (b *bridge) ensureFiltered(index int) error {
	if b.filtered == index {
		return nil
	}
	info := nl.NewRtAttr(unix.IFLA_LINKINFO, nil)
	info.AddRtAttr(unix.IFLA_INFO_KIND, []byte("bridge"))
	settings := info.AddRtAttr(unix.IFLA_INFO_DATA, nil)
	settings.AddRtAttr(unix.IFLA_BR_NF_CALL_IPTABLES, []byte{1})
	settings.AddRtAttr(unix.IFLA_BR_NF_CALL_IP6TABLES, []byte{1})
	// The bridge would learn a forged MAC address from link-local frames, which pass no
	// filter. The bit is BR_BOOLOPT_NO_LL_LEARN, as a value and as a mask.
	settings.AddRtAttr(unix.IFLA_BR_MULTI_BOOLOPT, slices.Concat(nl.Uint32Attr(1), nl.Uint32Attr(1)))
	device := nl.NewIfInfomsg(unix.AF_UNSPEC)
	device.Index = int32(index)
	request := nl.NewNetlinkRequest(unix.RTM_NEWLINK, unix.NLM_F_ACK)
	request.AddData(device)
	request.AddData(info)
	_, err := request.Execute(unix.NETLINK_ROUTE, 0)
	if err == nil {
		b.filtered = index
	}
	return err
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
			b.log.Warn(fmt.Sprintf("this node's pod subnet is no longer %s: delete the pods that still run in it",
				addr.Masked()))
			errs = append(errs, netlink.AddrDel(link, &netlink.Addr{IPNet: host.IPNet(addr)}))
		}
	}
	routes, err := listRoutes()
	for _, addr := range wanted {
		switch {
		case !slices.Contains(present, addr):
			errs = append(errs, netlink.AddrReplace(link, &netlink.Addr{
				IPNet: host.IPNet(addr), Flags: unix.IFA_F_NODAD,
			}))
		case err == nil && !hasRoute(routes, addr.Masked(), link.Attrs().Index):
			route := linkRoute(addr.Masked(), link.Attrs().Index)
			errs = append(errs, netlink.RouteReplace(&route))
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
