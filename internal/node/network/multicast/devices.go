package multicast

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"os"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"knarr/internal/host"
	"knarr/internal/node/network/firewall"
	"knarr/pkg/daemons/config"
)

const (
	podBridge  = firewall.PodBridge
	tunnelName = "knarr-mcast"
	// intakeName is the other end of firewall.MulticastPort. What arrives there has passed its sender's policies.
	intakeName = "knarr-mcast-in"
	tunnelPort = config.MulticastTunnelPort
	// largeMTU lets every packet through. The kernel forbids fragmenting a copy, but not the tunnel's packet around it.
	largeMTU = 65000
)

// devices are the indexes of the links that the rules name.
type devices struct {
	bridge, tunnel, port, intake int
	podMTU                       int
}

func bridgeExists() bool {
	_, absent := netlink.LinkByName(podBridge)
	return absent == nil
}

// ensureDevices leaves those that it makes down.
func ensureDevices(own netip.Addr) (d devices, err error) {
	bridge, err := netlink.LinkByName(podBridge)
	if err != nil {
		return d, fmt.Errorf("%s: %w", podBridge, err)
	}
	d.bridge, d.podMTU = bridge.Attrs().Index, bridge.Attrs().MTU
	attrs := func(name string) netlink.LinkAttrs { return netlink.LinkAttrs{Name: name, MTU: largeMTU, TxQLen: -1} }
	tunnel := &netlink.Vxlan{
		LinkAttrs: attrs(tunnelName), VxlanId: 1, SrcAddr: own.AsSlice(), Port: tunnelPort, UDPCSum: true,
	}
	d.tunnel, err = ensureLink(tunnel, func(present netlink.Link) bool {
		vxlan, isVXLAN := present.(*netlink.Vxlan)
		return isVXLAN && host.Addr(vxlan.SrcAddr) == own
	})
	if err != nil {
		return d, fmt.Errorf("add %s, which needs the kernel module vxlan: %w", tunnelName, err)
	}
	pair := netlink.NewVeth(attrs(firewall.MulticastPort))
	pair.PeerName = intakeName
	d.port, err = ensureLink(pair, func(present netlink.Link) bool { return present.Type() == pair.Type() })
	if err != nil {
		return d, fmt.Errorf("add %s: %w", firewall.MulticastPort, err)
	}
	intake, err := netlink.LinkByName(intakeName)
	if err != nil {
		return d, fmt.Errorf("%s: %w", intakeName, err)
	}
	d.intake = intake.Attrs().Index
	return d, nil
}

func ensureLink(wanted netlink.Link, fits func(netlink.Link) bool) (index int, err error) {
	present, absent := netlink.LinkByName(wanted.Attrs().Name)
	if absent == nil && fits(present) {
		return present.Attrs().Index, nil
	}
	if absent == nil {
		err = netlink.LinkDel(present)
	}
	err = errors.Join(err, netlink.LinkAdd(wanted))
	return wanted.Attrs().Index, err
}

// connect raises the devices, and plugs the port into the bridge. Plugging is an event even
// if it changes nothing, so it is repeated only for devices that are new to this run.
func (d devices) connect(isNew bool) error {
	for _, index := range []int{d.tunnel, d.intake, d.port} {
		link, err := netlink.LinkByIndex(index)
		if err != nil {
			return err
		}
		if err := raise(link); err != nil {
			return fmt.Errorf("set %s up: %w", link.Attrs().Name, err)
		}
		if index == d.port && (isNew || link.Attrs().MasterIndex != d.bridge) {
			if err := errors.Join(netlink.LinkSetMasterByIndex(link, d.bridge), receiveAllGroups(index)); err != nil {
				return fmt.Errorf("plug %s into %s: %w", link.Attrs().Name, podBridge, err)
			}
		}
	}
	return nil
}

// raise first silences the device, which would otherwise answer the pods' ARP requests for their gateway.
func raise(link netlink.Link) error {
	if link.Attrs().Flags&net.FlagUp != 0 {
		return nil
	}
	err := os.WriteFile("/proc/sys/net/ipv6/conf/"+link.Attrs().Name+"/disable_ipv6", []byte("1"), 0o644)
	if errors.Is(err, fs.ErrNotExist) {
		err = nil // the host has no IPv6
	}
	if err := errors.Join(err, netlink.LinkSetARPOff(link)); err != nil {
		return err
	}
	err = netlink.LinkSetUp(link)
	if errors.Is(err, unix.EADDRINUSE) {
		return fmt.Errorf("stop the program that has UDP port %d: %w", tunnelPort, err)
	}
	return err
}

// receiveAllGroups tells the bridge that a multicast router is at the port for good, and that no unicast goes there.
func receiveAllGroups(port int) error {
	const permanentRouter = 2
	device := nl.NewIfInfomsg(unix.AF_BRIDGE)
	device.Index = int32(port)
	settings := nl.NewRtAttr(unix.IFLA_PROTINFO|unix.NLA_F_NESTED, nil)
	settings.AddRtAttr(unix.IFLA_BRPORT_MULTICAST_ROUTER, []byte{permanentRouter})
	settings.AddRtAttr(unix.IFLA_BRPORT_UNICAST_FLOOD, []byte{0})
	request := nl.NewNetlinkRequest(unix.RTM_SETLINK, unix.NLM_F_ACK)
	request.AddData(device)
	request.AddData(settings)
	_, err := request.Execute(unix.NETLINK_ROUTE, 0)
	return err
}

// destination makes the tunnel send a copy of a group's packets to one node.
type destination struct {
	mac [6]byte
	end netip.Addr
}

// setDestinations is all that a join on another node changes here. The rules stay, so no packet is lost or doubled.
func (d devices) setDestinations(peers []site) error {
	missing := map[destination]bool{}
	for _, peer := range peers {
		for _, group := range peer.Groups {
			missing[destination{macOf(group), peer.tunnelEnd()}] = true
		}
	}
	present, err := netlink.NeighList(d.tunnel, unix.AF_BRIDGE)
	if err != nil {
		return fmt.Errorf("list the destinations of %s: %w", tunnelName, err)
	}
	for _, entry := range present {
		if entry.IP == nil || len(entry.HardwareAddr) != len(destination{}.mac) {
			continue
		}
		if found := (destination{[6]byte(entry.HardwareAddr), host.Addr(entry.IP)}); missing[found] {
			delete(missing, found)
		} else {
			err = errors.Join(err, netlink.NeighDel(found.forKernel(d.tunnel)))
		}
	}
	for one := range missing {
		err = errors.Join(err, netlink.NeighAppend(one.forKernel(d.tunnel)))
	}
	if err != nil {
		return fmt.Errorf("set the destinations of %s: %.500w", tunnelName, err)
	}
	return nil
}

func (d destination) forKernel(tunnel int) *netlink.Neigh {
	return &netlink.Neigh{
		LinkIndex: tunnel, Family: unix.AF_BRIDGE, Flags: netlink.NTF_SELF, State: netlink.NUD_PERMANENT,
		HardwareAddr: d.mac[:], IP: d.end.AsSlice(),
	}
}

func presentDevices() (links []netlink.Link) {
	for _, name := range []string{tunnelName, firewall.MulticastPort} {
		if link, absent := netlink.LinkByName(name); absent == nil {
			links = append(links, link)
		}
	}
	return links
}

// HasDevices reports whether a run has left any.
func HasDevices() bool { return len(presentDevices()) > 0 }

// RemoveDevices deletes the tunnel and the bridge's port.
func RemoveDevices() (err error) {
	for _, link := range presentDevices() {
		err = errors.Join(err, netlink.LinkDel(link))
	}
	return err
}
