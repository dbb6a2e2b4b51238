//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"testing"
	"time"

	"github.com/vishvananda/netlink"

	"knarr/internal/host"
	"knarr/test/lab"
	"knarr/test/netpaths"
)

const (
	widePort     = 700
	wideNodePort = 30720
)

// applyWide gives the far pod a load balancer, which also asks for the port of the kubelet's health check.
func (c *twoNodes) applyWide(more string) {
	c.Server.WriteFile("/root/wide.yaml",
		fmt.Sprintf(`{apiVersion: v1, kind: Service, metadata: {name: wide}, spec: {type: LoadBalancer,
		ipFamilyPolicy: PreferDualStack, selector: {app: far}, ports: [{name: own, port: 10248, targetPort: 7000},
		{name: tcp, port: %d, targetPort: 7000, nodePort: %d}, {name: udp, protocol: UDP, port: %[1]d, targetPort: 7000, nodePort: %[2]d},
		{name: web, port: 7021, targetPort: 8080}], %[3]s}}`, widePort, wideNodePort, more))
	c.Server.Kubectl("apply", "-f", "/root/wide.yaml")
}

// addAddress gives a node an address that its Node lacks, as a VPN would, and the outside a route there.
func (c *twoNodes) addAddress(t *testing.T, node *lab.Host, text string) string {
	t.Helper()
	address, via := netip.MustParseAddr(text), node.IP
	if address.Is6() {
		via = node.IPv6
	}
	node.Run("ip", "address", "add", text, "dev", "lo")
	route := &netlink.Route{Dst: host.IPNet(netip.PrefixFrom(address, address.BitLen())), Gw: net.ParseIP(via)}
	if err := c.Lab.Gateway.Do(func() error { return netlink.RouteAdd(route) }); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { node.Run("ip", "address", "delete", route.Dst.String(), "dev", "lo") })
	return text
}

// awaitEcho waits until a port answers over both TCP and UDP, or over neither.
func awaitEcho(t *testing.T, from *lab.Network, address string, port int, wanted bool) {
	t.Helper()
	for _, protocol := range []string{"tcp", "udp"} {
		lab.Eventually(t, fmt.Sprintf("%s to %s port %d to be answered: %t", protocol, address, port, wanted), func() error {
			err := netpaths.Send(from, protocol, address, port, "hello", time.Second)
			switch {
			case wanted:
				return err
			case err == nil:
				return errors.New("it answers")
			}
			return nil
		})
	}
}

func testEveryAddress(t *testing.T, c *twoNodes) {
	const rules = "nft list tables; iptables -t nat -S"
	awaitCommand(t, c.Server, rules, nil, "knarr-balancers", "KNARR-BALANCERS")
	others, loopbacks := []string{c.addAddress(t, c.Server, "100.64.0.1")}, []string{"127.0.0.1"}
	if c.Server.IPv6 != "" {
		others, loopbacks = append(others, c.addAddress(t, c.Server, "fd64::1")), append(loopbacks, "::1")
	}
	c.applyWide("")
	for i, address := range others {
		for _, from := range []*lab.Network{c.Lab.Gateway, c.InNear, c.Server.Network} {
			awaitEcho(t, from, address, widePort, true)
		}
		for _, port := range []int{widePort, wideNodePort, 30700} {
			awaitEcho(t, c.Server.Network, loopbacks[i], port, true)
		}
	}
	assertEqual(t, "the kubelet's health", c.Server.Run("curl", "-sS", "http://127.0.0.1:10248/healthz"), "ok")
	assertEqual(t, "route_localnet",
		c.Server.Run("sh", "-c", "cd /proc/sys/net/ipv4/conf; cat all/route_localnet eth0/route_localnet | xargs"), "0 0")

	// Programs that start later get their addresses, and the Service keeps the rest.
	taken := c.addAddress(t, c.Server, "100.64.0.2")
	for _, address := range []string{"127.0.0.1", taken} {
		program := c.Server.Start("busybox", "httpd", "-f", "-p", address+":7021", "-h", "/etc")
		defer program.Stop()
	}
	for _, address := range []string{"127.0.0.1", taken} {
		awaitAnswer(t, c.Server, address, "7021", "/passwd", "root")
	}
	awaitAnswer(t, c.Server, others[0], "7021", "/", "far")

	c.applyWide("loadBalancerSourceRanges: [203.0.113.0/24]")
	for _, address := range others {
		awaitEcho(t, c.Lab.Gateway, address, widePort, false)
	}
	c.applyWide("externalTrafficPolicy: Local, loadBalancerSourceRanges: [" + lab.GatewayIP + "/32]")
	beside := c.addAddress(t, c.Agent, "100.64.0.3")
	lab.Eventually(t, "the pod to see the client's address", func() error {
		seen, err := c.Lab.Gateway.Get("http://" + beside + ":7021" + lab.ToolboxClientPath)
		return errors.Join(err, missing(seen, lab.GatewayIP))
	})
	awaitEcho(t, c.Lab.Gateway, others[0], widePort, false)

	c.Server.Kubectl("delete", "service", "wide")
	awaitCommand(t, c.Agent, rules, nil, "knarr-balancers", "KNARR-BALANCERS")
	awaitEcho(t, c.Agent.Network, "127.0.0.1", wideNodePort, false)
}

// The far pod's hostPort has made the CNI plugin set route_localnet on the agent's bridge.
func testLoopbackIsClosedToPods(t *testing.T, c *twoNodes) {
	awaitEcho(t, c.Agent.Network, "127.0.0.1", 30700, true)
	pod := c.Server.RunPod("without-loopback", lab.OnNode("agent"))
	defer pod.Delete()
	inPod := c.Agent.NetworkOf(pod)
	err := inPod.Do(func() error {
		loopback := &netlink.Addr{IPNet: host.IPNet(netip.MustParsePrefix("127.0.0.1/8")), LinkIndex: 1}
		return errors.Join(netlink.AddrDel(nil, loopback),
			os.WriteFile("/proc/sys/net/ipv4/conf/all/route_localnet", []byte("1"), 0))
	})
	if err != nil {
		t.Fatal(err)
	}
	awaitEcho(t, inPod, c.Agent.IP, 30700, true)
	awaitEcho(t, inPod, "127.0.0.1", 30700, false)
}

// narrowedAddresses has the addresses that netpaths uses, and one more.
const narrowedAddresses = "--service-addresses=10.42.0.0/16,198.51.100.1,100.64.1.1"

// testNarrowedAddresses needs a server with narrowedAddresses.
func testNarrowedAddresses(t *testing.T, c *twoNodes) {
	listed, unlisted := c.addAddress(t, c.Server, "100.64.1.1"), c.addAddress(t, c.Server, "100.64.1.2")
	c.applyWide("")
	for _, port := range []int{widePort, wideNodePort} {
		awaitEcho(t, c.Lab.Gateway, c.Server.IP, port, true)
		awaitEcho(t, c.Lab.Gateway, listed, port, true)
		awaitEcho(t, c.Lab.Gateway, unlisted, port, false)
		awaitEcho(t, c.Server.Network, "127.0.0.1", port, false)
	}
}
