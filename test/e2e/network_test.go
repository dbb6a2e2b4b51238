//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"knarr/test/lab"
	"knarr/test/netpaths"
)

func TestPodNetwork(t *testing.T) {
	t.Parallel()
	network := lab.New(t)
	server, agent := network.Host("server", lab.DualStack()), network.Host("agent", lab.DualStack())
	c := startTwoNodes(network, server, agent, dualStackRanges())
	serveClientAddress(network)
	network.RouteToPod(c.Near, server)
	runAll(t, func(*testing.T) *twoNodes { return c }, []subtest[*twoNodes]{
		{"vxlan carries every path in both families", testVXLAN},
		{"only nodes can send to the tunnel's port", testTunnelIsForNodes},
		{"a node with bad data holds up no other", testBadPeerIsSkipped},
		{"what is deleted comes back", testRepair},
		{"a firewall reload", testFirewallReload},
		{"source ranges cover the NodePort", testRestrictedNodePort},
		{"Services answer on every address", testEveryAddress},
		{"pods cannot reach the node's loopback", testLoopbackIsClosedToPods},
		{"a FORWARD chain that drops", testForwardDrop},
		{"packets flow while knarr is stopped", testFlowWhileStopped},
		{"host-gw replaces vxlan", testHostGW},
		{"direct routing and masquerade options", testDirectRouting},
		{"none leaves nothing", testBackendNone},
	}...)
}

func testVXLAN(t *testing.T, c *twoNodes) {
	c.Check(t, netpaths.Readable)
	assertEqual(t, "the pods' MTU", c.PodMTU(t), 1430)
	assertContains(t, c.Server.Kubectl("get", "node", "agent", "-o", "jsonpath={.status.addresses}"), c.Agent.IP,
		c.Agent.IPv6)
	assertContains(t, c.Agent.ReadFile("/run/flannel/subnet.env"),
		"FLANNEL_SUBNET="+agentSubnet(c.Server).Addr().Next().String()+"/24", "FLANNEL_MTU=1430")
	awaitPage(t, c.Far, "http://kube-dns.kube-system:9153/metrics", "coredns")
	awaitSeenAs(t, c.InNear, lab.GatewayIP, c.Server.IP)
	awaitSeenAs(t, c.InNear, lab.GatewayIPv6, c.Near.IPs()[1])
	assertLacks(t, c.agent.Log(), "setting up the pod network again", "restored it")
}

func testBadPeerIsSkipped(t *testing.T, c *twoNodes) {
	copied := c.Server.Kubectl("get", "node", "server",
		"-o", `jsonpath={.metadata.annotations.flannel\.alpha\.coreos\.com/backend-data}`)
	for i, data := range []string{`{}`, `{"VtepMAC":"01:00:00:00:00:01"}`, copied, `{"VtepMAC":"02-00-00-00-00-AB"}`} {
		c.Server.WriteFile("/root/node.yaml",
			fmt.Sprintf(`{apiVersion: v1, kind: Node, metadata: {name: z%d, labels: {odd: ""}, annotations: {
			%[2]sbackend-type: vxlan, %[2]spublic-ip: 192.0.2.5%[1]d, %[2]spublic-ipv6: "2001:db8::5%[1]d", %[2]sbackend-data: '%[3]s', %[2]sbackend-v6-data: '%[3]s'}}}`,
				i, "flannel.alpha.coreos.com/", data))
		c.Server.Kubectl("create", "-f", "/root/node.yaml")
	}
	awaitCommand(t, c.Agent, "bridge fdb show dev flannel.1",
		[]string{"02:00:00:00:00:ab dst 192.0.2.53", "dst " + c.Server.IP + " "}, "192.0.2.52")
	c.agent.WaitForLog("MAC address of the older node server")
	c.Server.Kubectl("delete", "nodes", "-l", "odd")
}

func awaitPodToPod(t *testing.T, c *twoNodes) {
	t.Helper()
	for _, far := range c.Far.IPs() {
		netpaths.Await(t, c.InNear, far, netpaths.EchoPort)
		netpaths.Await(t, c.Server.Network, far, netpaths.EchoPort)
	}
}

// bounceUplink puts back what a network manager would: the host's own settings.
func bounceUplink(host *lab.Host) string {
	return "ip link set eth0 down && ip link set eth0 up && ip address add " + host.IPv6 + "/64 dev eth0 nodad && " +
		"ip route add default via " + lab.GatewayIP + " && ip -6 route add default via " + lab.GatewayIPv6
}

func testRepair(t *testing.T, c *twoNodes) {
	for _, damage := range []string{
		"ip link delete flannel.1", "ip link delete flannel-v6.1", "ip link set flannel.1 down",
		"ip link set flannel-v6.1 down",
		"ip route delete 10.42.0.0/24", "ip -6 route delete fd42::/64", "ip address flush dev flannel.1",
		"ip neighbour delete 10.42.0.0 dev flannel.1",
		"bridge fdb delete $(bridge fdb show dev flannel.1 | cut -d' ' -f1) dev flannel.1",
		"ip link set flannel.1 mtu 1300", "ip link delete cni0", "ip link set cni0 down",
		"ip address flush dev cni0 scope global",
		"ip route delete " + agentSubnet(c.Server).String(), bounceUplink(c.Agent),
	} {
		t.Log(damage)
		c.Agent.For(t).Run("sh", "-c", damage)
		awaitPodToPod(t, c)
	}
	c.Check(t, netpaths.Readable)
}

func testFirewallReload(t *testing.T, c *twoNodes) {
	c.Server.Run("nft", "flush", "ruleset")
	c.Agent.Run("nft", "flush", "ruleset")
	c.Check(t, netpaths.Readable)
	awaitSeenAs(t, c.InNear, lab.GatewayIP, c.Server.IP)
	assertContains(t, c.agent.Log(), "restored it", "host ports", "rules of Services")
}

func testForwardDrop(t *testing.T, c *twoNodes) {
	for range 2 {
		c.Agent.Run("sh", "-c", "for p in iptables ip6tables; do $p -P FORWARD DROP && $p -F || exit; done")
		awaitPodToPod(t, c)
	}
	assertEqual(t, "jumps to knarr's chain", strings.Count(c.Agent.Run("iptables", "-S", "FORWARD"), "KNARR-FORWARD"), 1)
}

func testFlowWhileStopped(t *testing.T, c *twoNodes) {
	c.agent.Stop()
	c.Check(t, netpaths.Readable)
	c.Agent.Run("sh", "-c", "nft flush ruleset && ip link delete cni0")
	c.agent = c.Agent.Join(c.Server).WaitReady()
	c.Check(t, netpaths.Readable)
}

func testHostGW(t *testing.T, c *twoNodes) {
	c.restartServer(append(dualStackRanges(), "--flannel-backend=host-gw")...)
	awaitCommand(t, c.Agent, "ip link; ip route; ip -6 route",
		[]string{"10.42.0.0/24 via " + c.Server.IP, "fd42::/64 via " + c.Server.IPv6}, "flannel")
	awaitCommand(t, c.Server, "ip link; ip route", []string{agentSubnet(c.Server).String() + " via " + c.Agent.IP},
		"flannel")
	c.Check(t, netpaths.Readable)
	assertLacks(t, c.Server.Kubectl("get", "nodes", "-o", "jsonpath={..annotations}"), "VtepMAC", "8472")
	for _, damage := range []string{"ip route delete 10.42.0.0/24", bounceUplink(c.Agent)} {
		c.Agent.Run("sh", "-c", damage)
		awaitPodToPod(t, c)
	}
	assertEqual(t, "a new pod's MTU",
		c.Server.RunPod("later", lab.OnNode("agent")).Exec("cat", "/sys/class/net/eth0/mtu"), "1500")
}

func testDirectRouting(t *testing.T, c *twoNodes) {
	const kept = "203.0.113.7"
	c.Lab.AddAddress(kept)
	c.restartServer(append(dualStackRanges(), "--flannel-direct-routing", "--flannel-ipv6-masq",
		"--flannel-masq-except=203.0.113.0/24",
		"--flannel-allow-from="+lab.GatewayIP)...)
	awaitCommand(t, c.Agent, "ip link; ip route", []string{"flannel.1", "10.42.0.0/24 via " + c.Server.IP + " dev eth0"})
	c.Check(t, netpaths.Readable)
	awaitSeenAs(t, c.InNear, kept, c.Near.IP())
	awaitSeenAs(t, c.InNear, lab.GatewayIP, c.Server.IP)
	awaitSeenAs(t, c.InNear, lab.GatewayIPv6, c.Server.IPv6)
	assertEqual(t, "packets from the listed address", reachTunnel(t, c.Server, c.Agent, c.Agent.IP, c.Lab.Gateway), 1)
	assertEqual(t, "packets from its other family", reachTunnel(t, c.Server, c.Agent, c.Agent.IPv6, c.Lab.Gateway), 0)

	c.restartServer(append(dualStackRanges(), "--flannel-no-masq")...)
	awaitCommand(t, c.Agent, "ip route", []string{"10.42.0.0/24 via 10.42.0.0 dev flannel.1"})
	c.Check(t, netpaths.Readable)
	awaitSeenAs(t, c.InNear, lab.GatewayIP, c.Near.IP())
}

func testBackendNone(t *testing.T, c *twoNodes) {
	c.Agent.Run("iptables", "-P", "FORWARD", "DROP")
	awaitCommand(t, c.Agent, "iptables -S", []string{"KNARR-FORWARD"})
	c.restartServer(append(dualStackRanges(), "--flannel-backend=none")...)
	for _, host := range []*lab.Host{c.Server, c.Agent} {
		awaitCommand(t, host, "ip link; ip route; ip -6 route; nft list tables; iptables -S; "+
			"find /run/flannel "+lab.DataDir+"/agent/etc -type f", nil,
			"flannel", "cni0", "10.42.", "fd42:", "knarr-pods", "KNARR")
	}
	awaitCommand(t, c.Server, "knarr kubectl get nodes -o jsonpath={..annotations}", []string{"volumes.kubernetes.io"},
		"flannel", "tunnel-ports")
}

func TestPodNetworkWithOnlyIPv6(t *testing.T) {
	t.Parallel()
	network := lab.New(t)
	server, agent := network.Host("server", lab.IPv6Only()), network.Host("agent", lab.IPv6Only())
	c := startTwoNodes(network, server, agent, []string{"--cluster-cidr=fd42::/56", "--service-cidr=fd43::/112"})
	c.Check(t, netpaths.Readable)
	awaitPage(t, c.Far, "http://kube-dns.kube-system:9153/metrics", "coredns")
}

func TestPodNetworkWithOnlyIPTables(t *testing.T) {
	t.Parallel()
	network := lab.New(t)
	server, agent := network.Host("server", lab.Hide("nft")), network.Host("agent", lab.Hide("nft"))
	c := startTwoNodes(network, server, agent, []string{"--disable-network-policy"})
	c.Check(t, netpaths.Readable)
	testTunnelIsForNodes(t, c)
	testRestrictedNodePort(t, c)
	t.Run("Services answer on every address", func(t *testing.T) { testEveryAddress(t, c) })

	serveClientAddress(network)
	awaitCommand(t, agent, "cat /run/knarr/host-ports.iptables", []string{"7001"})
	agent.Run("iptables", "-t", "nat", "-F")
	awaitSeenAs(t, c.InFar, lab.GatewayIP, agent.IP)
	netpaths.Await(t, network.Gateway, agent.IP, 7001)

	c.restartServer("--disable-network-policy", "--flannel-backend=host-gw", narrowedAddresses)
	awaitCommand(t, agent, "ip route; iptables -t mangle -S", []string{"10.42.0.0/24 via " + server.IP}, "TUNNEL")
	c.Check(t, netpaths.Readable)
	testNarrowedAddresses(t, c)
}
