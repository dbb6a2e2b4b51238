//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"strings"
	"syscall"
	"testing"

	"knarr/internal/admin/netcheck"
	"knarr/test/lab"
)

// checked is a dual-stack cluster of two nodes, one of them tainted.
type checked struct{ server, agent *lab.Host }

func startChecked(t *testing.T) func(*testing.T) checked {
	t.Parallel()
	network := lab.New(t)
	server, agent := network.Host("server", lab.DualStack()), network.Host("agent", lab.DualStack())
	server.StartServer(dualStackRanges()...).WaitReady()
	agent.Join(server, "--node-taint=reserved:NoExecute").WaitReady()
	// Each node's kube-proxy takes up each family in its own time.
	for _, node := range []*lab.Host{server, agent} {
		for _, address := range []string{"10.43.0.10", "[fd43::a]"} {
			awaitOutput(t, node.TryRun, []string{"curl", "-gsm", "1", "http://" + address + ":9153/metrics"}, "coredns")
		}
	}
	return func(t *testing.T) checked { return checked{server.For(t), agent.For(t)} }
}

func TestNetworkCheck(t *testing.T) {
	runAll(t, startChecked(t), []subtest[checked]{
		{"a healthy grid", testHealthyGrid},
		{"bad input", testCheckBadInput},
		{"Ctrl-C", testCheckInterrupted},
		{"an MTU black hole", testBlackHoleNamed},
		{"DNS scaled to zero, and a node that is not Ready", testDNSAndNodeNamed},
		{"nothing is left", testCheckLeavesNothing},
	}...)
}

func TestNetworkCheckOfDeadPaths(t *testing.T) {
	runAll(t, startChecked(t), []subtest[checked]{
		{"a blocked port", testBlockedPortNamed},
		{"no forwarding in IPv4, no way between the hosts in IPv6", testHostFaultsNamed},
	}...)
}

// check returns the output with single spaces, whatever the columns' widths.
func (c checked) check(t *testing.T, wantCode int, arguments ...string) string {
	t.Helper()
	result := c.server.TryRun(append([]string{"knarr", "check", "network"}, arguments...)...)
	t.Log("\n" + result.Output())
	assertEqual(t, "exit code", result.Code, wantCode)
	return strings.Join(strings.Fields(result.Stdout), " ")
}

// dropOn drops what matches at a hook of the host, until the test ends.
func dropOn(t *testing.T, host *lab.Host, hook, match string) {
	table := "inet fault-" + hook
	host.Run("nft",
		fmt.Sprintf("table %s { chain faults { type filter hook %s priority -10; %s drop; }; }", table, hook, match))
	t.Cleanup(func() { host.Run("nft", "delete table "+table) })
}

func testHealthyGrid(t *testing.T, c checked) {
	mtu := c.server.Run("cat", "/sys/class/net/cni0/mtu")
	assertContains(t, c.check(t, 0), "No problems found",
		fmt.Sprintf(`IPv4 FROM \ TO agent server DNS agent - %[1]s ok server %[1]s - ok`, mtu),
		`IPv6 FROM \ TO agent server DNS agent - 14`)
}

func testCheckBadInput(t *testing.T, c checked) {
	assertRefused(t, c.server.TryRun("knarr", "check", "netwrk"), `no check "netwrk"`)
	assertRefused(t, c.server.TryRun("knarr", "check", "network", "absent"), `no node "absent"`)
	assertRefused(t, c.server.TryRun("knarr", "check", "network", "--timeout=0"), "--timeout must be")
	assertRefused(t, c.agent.TryRun("knarr", "check", "network"), "give --kubeconfig")
	assertRefused(t, c.server.TryRun("knarr", "check", "network", "--kubeconfig=/root/absent"), "/root/absent")
}

func testCheckInterrupted(t *testing.T, c checked) {
	check := c.server.Start("knarr", "check", "network")
	words := strings.Fields(check.WaitForLog("in the namespace"))
	check.Signal(syscall.SIGINT)
	assertEqual(t, "exit code", check.Wait(), 1)
	assertContains(t, check.Log(), "interrupted")
	assertLacks(t, c.server.Kubectl("get", "namespace", "--ignore-not-found", words[len(words)-1]), "Active")
}

func testBlackHoleNamed(t *testing.T, c checked) {
	// vxlan adds 50 bytes over IPv4, and 70 over IPv6.
	dropOn(t, c.agent, "input", "udp dport 8472 meta length > 1377")
	var report netcheck.Report
	if err := json.Unmarshal([]byte(c.check(t, 1, "--output", "json")), &report); err != nil {
		t.Fatal(err)
	}
	var found []string
	for _, problem := range report.Problems {
		found = append(found, fmt.Sprint(problem.Kind, problem.Routes))
	}
	assertEqual(t, "problems", strings.Join(found, " "),
		"mtu-black-hole[{server agent IPv4}] mtu-black-hole[{server agent IPv6}]")
	assertContains(t, fmt.Sprint(report.Problems), "over 1327 vanish", "over 1307 vanish")
}

func testDNSAndNodeNamed(t *testing.T, c checked) {
	c.server.Kubectl("-n", "kube-system", "scale", "deployment", "coredns", "--replicas=0")
	c.server.Kubectl("-n", "kube-system", "wait", "--for=delete", "pods", "-l", "k8s-app=kube-dns")
	c.server.WriteFile("/root/node.yaml", "{apiVersion: v1, kind: Node, metadata: {name: unborn}}")
	c.server.Kubectl("create", "-f", "/root/node.yaml")
	assertContains(t, c.check(t, 1, "server", "unborn"), "server - ? FAIL unborn ? - ?", "Checked 2 of 3 nodes",
		"coredns is scaled to zero where: server", "the node is not Ready", "where: unborn")
}

func testCheckLeavesNothing(t *testing.T, c checked) {
	lab.Eventually(t, "the probes to go", func() error {
		left := c.server.Kubectl("get", "namespaces", "-l", "knarr.io/network-check", "-o", "name")
		if running := append(c.server.FindProcesses("netprobe"), c.agent.FindProcesses("netprobe")...); left != "" ||
			len(running) > 0 {
			return fmt.Errorf("namespaces %q, processes %v", left, running)
		}
		return nil
	})
}

func testBlockedPortNamed(t *testing.T, c checked) {
	dropOn(t, c.agent, "input", "udp dport 8472")
	// With the kubelet's port closed too, only ping shows that the host is there.
	dropOn(t, c.agent, "prerouting", "iifname eth0 tcp dport 10250")
	assertContains(t, c.check(t, 1), "agent - FAIL FAIL server FAIL - ok", "udp/8472 is probably blocked",
		"though the host answers where: into agent (IPv4) from server into agent (IPv6) from server cure:")
}

func testHostFaultsNamed(t *testing.T, c checked) {
	dropOn(t, c.agent, "forward", "meta nfproto ipv4")
	dropOn(t, c.agent, "input", "iifname eth0 meta nfproto ipv6")
	output := c.check(t, 1)
	assertContains(t, output, "does not forward its pods' packets where: into server (IPv4) from agent",
		"the hosts cannot reach each other at all")
	assertLacks(t, output, "is probably blocked")
}
