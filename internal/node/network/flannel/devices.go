package flannel

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/safchain/ethtool"
	"github.com/vishvananda/netlink"
	"golang.zx2c4.com/wireguard/wgctrl/wgtypes"

	"knarr/internal/base/atomicfile"
	"knarr/internal/host"
	"knarr/pkg/daemons/config"
)

var flannelDevice = regexp.MustCompile(`^flannel((-v6)?\.\d+|-wg(-v6)?)$`)

func isPodNetworkDevice(name string) bool {
	return name == bridgeName || flannelDevice.MatchString(name)
}

// tuneDevices sets what flannel does not on a device that it found there, and
// returns the devices' indexes.
func (p *plan) tuneDevices(mtu int) (map[string]int, error) {
	indexes := map[string]int{}
	for _, name := range p.devices() {
		link, err := netlink.LinkByName(name)
		if err == nil {
			err = netlink.LinkSetMTU(link, mtu)
		}
		if err == nil && p.is(vxlan) {
			// No network card finishes the checksums of a rootless node's packets.
			err = setChecksumOffload(name, !p.node.FlannelNoChecksumOffload && !p.node.AgentConfig.Rootless)
		}
		if err != nil {
			return nil, fmt.Errorf("set up %s: %w", name, err)
		}
		indexes[name] = link.Attrs().Index
	}
	return indexes, nil
}

func setChecksumOffload(device string, on bool) error {
	tool, err := ethtool.NewEthtool()
	if err != nil {
		return err
	}
	defer tool.Close()
	return tool.Change(device, map[string]bool{"tx-checksum-ip-generic": on})
}

// checkDevices says what has happened to the devices since they were set up.
func (p *plan) checkDevices(indexes map[string]int, subnets []netip.Prefix, mtu int, routes []netlink.Route) error {
	for i, pods := range p.ranges {
		name := p.conf.device(pods)
		if name == "" {
			continue
		}
		link, err := netlink.LinkByName(name)
		switch {
		case err != nil || link.Attrs().Index != indexes[name]:
			return errors.New(name + " was deleted")
		case link.Attrs().Flags&net.FlagUp == 0:
			return errors.New(name + " was set down")
		case link.Attrs().MTU != mtu:
			return errors.New(name + " got another MTU")
		case !hasAddress(link, subnets[i].Addr()):
			return errors.New(name + " lost its address")
		case p.is(wireguard) && !hasRoute(routes, pods, indexes[name]):
			return errors.New(name + " lost its route")
		}
	}
	return nil
}

func hasAddress(link netlink.Link, wanted netip.Addr) bool {
	return slices.ContainsFunc(addressesOf(link), func(addr netip.Prefix) bool { return addr.Addr() == wanted })
}

func addressesOf(link netlink.Link) []netip.Prefix {
	// A failure shows as missing addresses, which the caller then sets.
	assigned, _ := netlink.AddrList(link, netlink.FAMILY_ALL)
	var addresses []netip.Prefix
	for _, addr := range assigned {
		addresses = append(addresses, host.Prefix(addr.IPNet))
	}
	return addresses
}

// removeDevices deletes the devices of every backend, except those named.
func removeDevices(keep ...string) error {
	links, err := netlink.LinkList()
	for _, link := range links {
		if name := link.Attrs().Name; flannelDevice.MatchString(name) && !slices.Contains(keep, name) {
			err = errors.Join(err, netlink.LinkDel(link))
		}
	}
	return err
}

func wireguardKeyFile(node *config.Node) string {
	return filepath.Join(node.AgentDir(), "wireguard.key")
}

// prepareWireguardKey keeps the key across reboots. flannel would neither write
// it atomically nor replace a damaged one.
func prepareWireguardKey(node *config.Node) error {
	path := wireguardKeyFile(node)
	saved, _ := os.ReadFile(path)
	if _, err := wgtypes.ParseKey(string(saved)); err != nil {
		key, err := wgtypes.GeneratePrivateKey()
		if err != nil {
			return err
		}
		if err := atomicfile.Write(path, []byte(key.String()), 0o600); err != nil {
			return err
		}
	}
	return os.Setenv("WIREGUARD_KEY_FILE", path)
}
