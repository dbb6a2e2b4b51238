package secondary

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"

	"github.com/containernetworking/plugins/pkg/netlinksafe"
	"github.com/vishvananda/netlink"

	"knarr/internal/base/retry"
	"knarr/internal/node/network/firewall"
)

// ownBridge is the alias of the bridges that knarr has made, and so may remove.
const ownBridge = "knarr secondary network"

// isPodNetwork recognises the devices on which a second interface would get round NetworkPolicy.
func isPodNetwork(device string) bool {
	return device == firewall.PodBridge || strings.HasPrefix(device, "flannel") || strings.HasPrefix(device, "knarr")
}

func podNetworkError(device string) error {
	return fmt.Errorf("%s is kept for the pod network: choose another interface", device)
}

// findHostDevice returns nil if the definition names none, or a bridge that does not exist yet.
func findHostDevice(conf deviceConf) (netlink.Link, error) {
	name := conf.hostDevice()
	if name == "" {
		return nil, nil
	}
	device, err := netlinksafe.LinkByName(name)
	_, missing := errors.AsType[netlink.LinkNotFoundError](err)
	switch {
	case missing && conf.Type == bridge:
		return nil, nil
	case missing:
		return nil, fmt.Errorf("this node has no interface %s: create it, or keep the pod on nodes that have it", name)
	case err != nil:
		return nil, err
	}
	// The name may be an alternative one, or that of a pod's port.
	master, err := netlink.LinkByIndex(device.Attrs().MasterIndex)
	if isPodNetwork(device.Attrs().Name) || err == nil && isPodNetwork(master.Attrs().Name) {
		return nil, podNetworkError(name)
	}
	// The plugin would leave filtering off, and the pod would land on the untagged network.
	found, isBridge := device.(*netlink.Bridge)
	if isBridge && conf.VLAN != 0 && (found.VlanFiltering == nil || !*found.VlanFiltering) {
		return nil, fmt.Errorf("the bridge %s does not filter VLANs: switch on its vlan_filtering", name)
	}
	return device, nil
}

// plug makes the pod's interface, which has no address yet.
func (m *machine) plug(ctx context.Context, s sandbox, l link) error {
	m.bridges.Lock()
	defer m.bridges.Unlock()
	conf := &l.Definition.deviceConf
	device, err := findHostDevice(*conf)
	switch {
	case err != nil:
		return err
	case conf.Type == macvlan:
		return m.runDevice(ctx, "ADD", s, l)
	case device == nil:
		err := m.runDevice(ctx, "ADD", s, l)
		if made, missing := netlinksafe.LinkByName(conf.Bridge); missing == nil {
			err = errors.Join(err, netlink.LinkSetAlias(made, ownBridge))
		}
		return err
	}
	// The node may depend on this bridge. A port with a smaller MTU would lower the bridge's,
	// and the plugin has the bridge ignore IPv6 routers.
	conf.MTU = cmp.Or(conf.MTU, device.Attrs().MTU)
	setting := "/proc/sys/net/ipv6/conf/" + device.Attrs().Name + "/accept_ra"
	before, unreadable := os.ReadFile(setting)
	err = m.runDevice(ctx, "ADD", s, l)
	if unreadable == nil {
		err = errors.Join(err, os.WriteFile(setting, before, 0))
	}
	return err
}

// awaitForwarding waits out the 30 s for which a bridge with STP blocks a new port. Until then every address seems free.
func (s sandbox) awaitForwarding(ctx context.Context, l link) error {
	if l.Definition.Type != bridge {
		return nil
	}
	var inPod netlink.Link
	err := s.Net.do(func() (err error) {
		inPod, err = netlinksafe.LinkByName(l.Selection.Interface)
		return err
	})
	if err != nil {
		return err
	}
	port, err := net.InterfaceByIndex(inPod.Attrs().ParentIndex)
	if err != nil {
		return err
	}
	for {
		const forwarding = "3\n"
		state, err := os.ReadFile("/sys/class/net/" + port.Name + "/brport/state")
		if err != nil || string(state) == forwarding {
			return err
		}
		if !retry.Pause(ctx, probeInterval) {
			return fmt.Errorf("the spanning tree of %s still blocks the pod's port", l.Definition.Bridge)
		}
	}
}

// removeIdleBridges spares a bridge to which someone has given a port or an address.
func (m *machine) removeIdleBridges() error {
	m.bridges.Lock()
	defer m.bridges.Unlock()
	devices, err := netlinksafe.LinkList()
	for _, device := range devices {
		isPort := func(other netlink.Link) bool { return other.Attrs().MasterIndex == device.Attrs().Index }
		if device.Attrs().Alias != ownBridge || slices.ContainsFunc(devices, isPort) {
			continue
		}
		addresses, failure := netlinksafe.AddrList(device, netlink.FAMILY_ALL)
		if failure == nil && !slices.ContainsFunc(addresses, func(a netlink.Addr) bool { return a.IP.IsGlobalUnicast() }) {
			failure = netlink.LinkDel(device)
		}
		err = errors.Join(err, failure)
	}
	return err
}
