package multicast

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
	"knarr/pkg/daemons/config"
)

// lan is an interface through which pods exchange multicast.
type lan struct {
	index int
	// address is the node's, with the length of the LAN's subnet.
	address netip.Prefix
}

type membership struct {
	index int
	group netip.Addr
}

// lans are the chosen interfaces, and the groups that the node has joined on them for its pods.
type lans struct {
	log  *slog.Logger
	node *config.Node
	pods netip.Prefix

	present []lan
	// warned holds the warnings that still apply.
	warned []string
	// sockets has one for each membership, since a socket can hold only 20.
	sockets map[membership]int
}

func newLANs(log *slog.Logger, node *config.Node, pods netip.Prefix) *lans {
	return &lans{log: log, node: node, pods: pods, sockets: map[membership]int{}}
}

// hasDefaultLAN is false where the pod network may be encrypted, since the LAN would see each packet in plain text.
func hasDefaultLAN(node *config.Node) bool {
	isPlain := node.FlannelBackend == config.FlannelBackendVXLAN || node.FlannelBackend == config.FlannelBackendHostGW
	return isPlain && !node.FlannelConfOverride
}

func (l *lans) names() ([]string, error) {
	given := l.node.MulticastInterfaces
	switch {
	case slices.Contains(given, config.NoMulticastInterface):
		return nil, nil
	case len(given) > 0 || !hasDefaultLAN(l.node):
		return given[:min(len(given), config.MaxMulticastInterfaces)], nil
	}
	address := host.InFamily(l.node.AgentConfig.NodeIPs, l.pods)
	if l.node.FlannelIface != "" {
		var err error
		address, err = host.AddressOn(l.node.FlannelIface, l.pods, address)
		if err != nil {
			return nil, err
		}
	}
	uplink, err := host.InterfaceOf(address)
	if err != nil || uplink.Flags&net.FlagLoopback != 0 {
		return nil, err
	}
	return []string{uplink.Name}, nil
}

// refresh keeps the last list if it fails.
func (l *lans) refresh() error {
	names, err := l.names()
	if err != nil {
		return err
	}
	var present []lan
	var warnings []string
	for _, name := range names {
		found, problem, err := l.find(name)
		switch {
		case err != nil:
			return err
		case problem != "":
			warnings = append(warnings, fmt.Sprintf("pods exchange no multicast with %q, which %s: "+
				"correct --multicast-interfaces", name, problem))
		case !slices.Contains(present, found):
			present = append(present, found)
		}
	}
	for _, warning := range warnings {
		if !slices.Contains(l.warned, warning) {
			l.log.Warn(warning)
		}
	}
	l.present, l.warned = present, warnings
	return nil
}

// find describes the problem with an interface that is of no use as it is now.
func (l *lans) find(name string) (found lan, problem string, err error) {
	link, absent := netlink.LinkByName(name)
	if absent != nil {
		return lan{}, "this host lacks", nil //nolint:nilerr // it may yet be plugged in
	}
	assigned, err := netlink.AddrList(link, netlink.FAMILY_V4)
	if err != nil {
		return lan{}, "", fmt.Errorf("list the addresses of %s: %w", name, err)
	}
	// The kernel lists first the address from which the host's own programs send.
	i := slices.IndexFunc(assigned, func(a netlink.Addr) bool { return !host.IsFloating(a) })
	if i < 0 {
		return lan{}, "has no IPv4 address", nil
	}
	bits, _ := assigned[i].Mask.Size()
	address := host.Addr(assigned[i].IP)
	if address.IsLoopback() || l.pods.Contains(address) {
		return lan{}, "leads to no LAN", nil
	}
	return lan{link.Attrs().Index, netip.PrefixFrom(address, bits)}, "", nil
}

func (l *lans) addresses() []netip.Addr { return addressesOf(l.present) }

func addressesOf(all []lan) (addresses []netip.Addr) {
	for _, one := range all {
		addresses = append(addresses, one.address.Addr())
	}
	return sortedSet(addresses)
}

// join makes the node a member of just these groups, which the kernel then reports to the LANs' switches.
func (l *lans) join(groups []netip.Addr) (err error) {
	wanted := map[membership]bool{}
	for _, one := range l.present {
		for _, group := range groups {
			wanted[membership{one.index, group}] = true
		}
	}
	for joined, socket := range l.sockets {
		if !wanted[joined] {
			err = errors.Join(err, unix.Close(socket))
			delete(l.sockets, joined)
		}
	}
	for missing := range wanted {
		if _, joined := l.sockets[missing]; joined {
			continue
		}
		socket, failure := missing.open()
		if failure != nil {
			return errors.Join(err, fmt.Errorf("join %s on the LAN: %w", missing.group, failure))
		}
		l.sockets[missing] = socket
	}
	return err
}

// open returns a socket that has no port, and so receives nothing itself.
func (m membership) open() (int, error) {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return 0, err
	}
	request := &unix.IPMreqn{Multiaddr: m.group.As4(), Ifindex: int32(m.index)}
	if err := unix.SetsockoptIPMreqn(socket, unix.IPPROTO_IP, unix.IP_ADD_MEMBERSHIP, request); err != nil {
		return 0, errors.Join(err, unix.Close(socket))
	}
	return socket, nil
}
