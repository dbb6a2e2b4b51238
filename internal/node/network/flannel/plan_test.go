package flannel

import (
	"encoding/json"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"testing"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"knarr/internal/host"
	"knarr/pkg/daemons/config"
)

func planFor(t *testing.T, backend string, pods ...string) *plan {
	t.Helper()
	node := &config.Node{FlannelBackend: backend}
	node.AgentConfig.IPSECPSK = "key"
	node.AgentConfig.ServiceCIDRs = []netip.Prefix{netip.MustParsePrefix("10.43.0.0/16")}
	for _, text := range append([]string{"10.42.0.0/16"}, pods...) {
		node.AgentConfig.ClusterCIDRs = append(node.AgentConfig.ClusterCIDRs, netip.MustParsePrefix(text))
	}
	p, err := newPlan(node, host.NFTables)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func TestBackends(t *testing.T) {
	dualStack := []string{"fd42::/56"}
	for _, c := range []struct {
		backend string
		more    []string
		// want has the devices, the ports and the pods' MTU.
		want string
	}{
		{vxlan, nil, "[flannel.1] udp/8472 1450"},
		{vxlan, dualStack, "[flannel.1 flannel-v6.1] udp/8472 1430"},
		{hostGW, nil, "[] none 1500"},
		{wireguard, nil, "[flannel-wg] udp/51820 1420"},
		{wireguard, dualStack, "[flannel-wg flannel-wg-v6] udp/51820,udp/51821 1420"},
		{ipsec, nil, "[] udp/500,udp/4500,esp 1423"},
	} {
		p := planFor(t, c.backend, c.more...)
		mtu, err := p.podMTU(&net.Interface{MTU: 1500})
		if got := fmt.Sprintf("%v %s %d", p.devices(), p.conf.ports(), mtu); got != c.want || err != nil {
			t.Errorf("%s %v: got %s, %v", c.backend, c.more, got, err)
		}
	}
}

func TestAnImpossibleMTUIsRefused(t *testing.T) {
	for mtu, want := range map[int]string{1431: "pods cannot have an MTU of 1431", 1279: "IPv6 needs 1280"} {
		p := planFor(t, vxlan, "fd42::/56")
		p.node.FlannelMTU = mtu
		if _, err := p.podMTU(&net.Interface{MTU: 1500}); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%d: got %v", mtu, err)
		}
	}
}

func TestTheIPSecKeyIsNotNeededForACheck(t *testing.T) {
	node := planFor(t, ipsec).node
	node.AgentConfig.IPSECPSK = ""
	if err := CheckSettings(*node); err != nil {
		t.Errorf("the check: %v", err)
	}
	if _, err := newPlan(node, host.NFTables); !strings.Contains(fmt.Sprint(err), "has no ipsec key") {
		t.Errorf("the start: %v", err)
	}
}

func TestCNIConfiguration(t *testing.T) {
	p := planFor(t, vxlan)
	own := []netip.Prefix{netip.MustParsePrefix("10.42.1.0/24")}
	const want = `{"cniVersion":"1.0.0","name":"cbr0","plugins":[` +
		`{"bridge":"cni0","forceAddress":true,"hairpinMode":true,"ipam":{"dataDir":"/run/knarr/cni",` +
		`"ranges":[[{"subnet":"10.42.1.0/24"}]],"routes":[{"dst":"10.42.0.0/16"}],"type":"host-local"},` +
		`"isDefaultGateway":true,"isGateway":true,"mtu":1450,"type":"bridge"},` +
		`{"backend":"nftables","capabilities":{"portMappings":true},"type":"portmap"},` +
		`{"capabilities":{"bandwidth":true},"type":"bandwidth"}]}`
	if got, err := json.Marshal(p.cni.expand(p.ranges, own, 1450, p.filter)); string(got) != want {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestOnlyOurStaleRoutesArePruned(t *testing.T) {
	const boot, static = unix.RTPROT_BOOT, unix.RTPROT_STATIC
	peer, gone := net.ParseIP("192.0.2.2"), net.ParseIP("192.0.2.9")
	for _, c := range []struct {
		name, backend, to string
		route             netlink.Route
		stale             bool
	}{
		{"a peer", hostGW, "10.42.2.0/24", netlink.Route{Protocol: boot, Gw: peer}, false},
		{"a deleted node", hostGW, "10.42.2.0/24", netlink.Route{Protocol: boot, Gw: gone}, true},
		{"another program's", hostGW, "10.42.2.0/24", netlink.Route{Protocol: static, Gw: gone}, false},
		{"the bridge's", hostGW, "10.42.1.0/24", netlink.Route{Protocol: boot}, false},
		{"outside the cluster", hostGW, "10.0.0.0/8", netlink.Route{Protocol: boot, Gw: gone}, false},
		{"the user's, to all pods", hostGW, "10.42.0.0/16", netlink.Route{Protocol: boot, Gw: gone}, false},
		{"unreachable", wireguard, "10.42.0.0/16", netlink.Route{Protocol: boot, Priority: unreachableMetric}, false},
		{"left by wireguard", vxlan, "10.42.0.0/16", netlink.Route{Protocol: boot, Priority: unreachableMetric}, true},
		{"Services", wireguard, "10.43.0.0/16", netlink.Route{Protocol: boot, Priority: rangeMetric}, false},
		{"ipsec's", ipsec, "10.42.0.0/16", netlink.Route{Protocol: boot, Priority: rangeMetric}, false},
		{"left by ipsec", wireguard, "10.42.0.0/16", netlink.Route{Protocol: boot, Priority: rangeMetric}, true},
	} {
		p := planFor(t, c.backend)
		c.route.Dst = host.IPNet(netip.MustParsePrefix(c.to))
		wanted := p.rangeRoutes(uplink{device: new(net.Interface)}, p.ranges, 1)
		toPeer := func(route netlink.Route) bool { return route.Gw.Equal(peer) }
		if got := isStaleRoute(p.node, c.route, wanted, toPeer); got != c.stale {
			t.Errorf("%s: stale is %t", c.name, got)
		}
	}
}
