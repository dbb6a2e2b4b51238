package secondary

import (
	"errors"
	"fmt"
	"net/netip"
	"strconv"

	"github.com/containernetworking/plugins/pkg/netlinksafe"
	"github.com/containernetworking/plugins/pkg/utils/sysctl"
	nadv1 "github.com/k8snetworkplumbingwg/network-attachment-definition-client/pkg/apis/k8s.cni.cncf.io/v1"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"knarr/internal/host"
)

// primaryTable is the routing table, inside a pod, for packets from its addresses on the pod network.
const primaryTable = 100

// protectPrimary keeps the routes of further interfaces from taking the pod network's traffic. A client on
// the LAN that comes through a hostPort or a load balancer can be answered only through the node.
func (s sandbox) protectPrimary(primary nadv1.NetworkStatus) error {
	return s.Net.do(func() error {
		// A router's advertisement brings a default route. Linux before 5.12 cannot rank it, so it is ignored there.
		const defaults = "net/ipv6/conf/default/"
		if _, err := sysctl.Sysctl(defaults+"ra_defrtr_metric", strconv.Itoa(fallbackMetric)); err != nil {
			// This fails on a host without IPv6.
			_, _ = sysctl.Sysctl(defaults+"accept_ra_defrtr", "0")
		}
		if err := routeBySource(primary); err != nil {
			return fmt.Errorf("keep the replies of %s on the pod network: %w", primary.Interface, err)
		}
		return nil
	})
}

func routeBySource(primary nadv1.NetworkStatus) error {
	device, err := netlinksafe.LinkByName(primary.Interface)
	if err != nil {
		return err
	}
	routes, err := netlinksafe.RouteList(device, netlink.FAMILY_ALL)
	for _, route := range routes {
		route.Table = primaryTable
		err = errors.Join(err, netlink.RouteReplace(&route))
	}
	for _, text := range primary.IPs {
		address, failure := netip.ParseAddr(text)
		if failure == nil {
			rule := netlink.NewRule()
			rule.Src, rule.Table = host.IPNet(host.SingleIP(address)), primaryTable
			failure = netlink.RuleAdd(rule)
		}
		if !errors.Is(failure, unix.EEXIST) {
			err = errors.Join(err, failure)
		}
	}
	return err
}
