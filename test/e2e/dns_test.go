//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/miekg/dns"

	"knarr/test/lab"
)

const (
	apiName = "kubernetes.default.svc.cluster.local."
	// lanDNS has a hosts block beside the one for node names.
	lanDNS = `apiVersion: v1
kind: ConfigMap
metadata: {name: coredns-custom, namespace: kube-system}
data:
  lan.override: |
    hosts {
      192.0.2.50 nas.example.test
      fallthrough
    }
`
)

// dnsNode is a node with a pod to ask from. Its resolver has an answer of its
// own for outside.example, which shows whose CoreDNS was asked.
type dnsNode struct {
	*lab.Host
	pod     *lab.Network
	outside string
}

type dnsCluster struct{ server, agent dnsNode }

// startDNSCluster makes an IPv4 cluster whose agent has only an IPv6 resolver.
func startDNSCluster(t *testing.T) dnsCluster {
	network := lab.New(t)
	server := dnsNode{Host: network.Host("server"), outside: "192.0.2.94"}
	agent := dnsNode{Host: network.Host("agent", lab.DualStack(), lab.ResolvConf("nameserver "+lab.GatewayIPv6+"\n")),
		outside: "192.0.2.96"}
	serveDNS(network.Gateway, lab.GatewayIP+":53", "outside.example.", server.outside)
	serveDNS(network.Gateway, "["+lab.GatewayIPv6+"]:53", "outside.example.", agent.outside)
	server.WriteManifest("dns.yaml", lanDNS+"  typo.override: forwrd . 192.0.2.1\n")
	server.StartServer(lean).WaitReady()
	server.pod = server.NetworkOf(server.RunPod("on-server"))
	replicas := awaitKubectl(t, server.Host, "get deployment -n kube-system coredns -o jsonpath={.spec.replicas}")
	assertEqual(t, "replicas on one node", replicas, "1")
	agent.Join(server.Host).WaitReady()
	agent.pod = agent.NetworkOf(server.RunPod("on-agent", lab.OnNode("agent")))
	return dnsCluster{server, agent}
}

func TestClusterDNS(t *testing.T) {
	t.Parallel()
	c := startDNSCluster(t)
	runAll(t, func(t *testing.T) dnsCluster {
		c.server.Host, c.agent.Host = c.server.For(t), c.agent.For(t)
		return c
	}, []subtest[dnsCluster]{
		{"each node asks its own resolver, of either family", testOwnCoreDNS},
		{"either node can be lost", testDNSSurvivesNode},
		{"the pods follow the nodes", testDNSReplicas},
		{"bad keys are reported and left out", testBadCustomDNS},
	}...)
}

// resolves asks from a new port each time, so that the Service chooses anew.
func (n dnsNode) resolves(name, want string, times int) error {
	for range times {
		conn, err := n.pod.Dial(context.Background(), "udp", "10.43.0.10:53")
		if err != nil {
			return err
		}
		client := dns.Client{Timeout: 10 * time.Second}
		reply, _, err := client.ExchangeWithConn(new(dns.Msg).SetQuestion(name, dns.TypeA), &dns.Conn{Conn: conn})
		_ = conn.Close()
		if err != nil {
			return err
		}
		if len(reply.Answer) != 1 || !strings.HasSuffix(reply.Answer[0].String(), "\t"+want) {
			return fmt.Errorf("got %s %v, want %s", dns.RcodeToString[reply.Rcode], reply.Answer, want)
		}
	}
	return nil
}

func (n dnsNode) await(t *testing.T, name, want string) {
	t.Helper()
	lab.Eventually(t, name+" on "+n.Name, func() error { return n.resolves(name, want, 30) })
}

func testOwnCoreDNS(t *testing.T, c dnsCluster) {
	for _, node := range []dnsNode{c.server, c.agent} {
		node.await(t, "outside.example.", node.outside)
	}
}

func testDNSSurvivesNode(t *testing.T, c dnsCluster) {
	for _, pair := range [][2]dnsNode{{c.server, c.agent}, {c.agent, c.server}} {
		lost, left := pair[0], pair[1]
		lost.Cut()
		if err := left.resolves(apiName, "10.43.0.1", 100); err != nil {
			t.Errorf("without the %s: %v", lost.Name, err)
		}
		lost.Mend()
	}
}

func testDNSReplicas(t *testing.T, c dnsCluster) {
	const replicas = "get deployment -n kube-system coredns " +
		"-o jsonpath={.spec.replicas},{.status.replicas},{.status.readyReplicas}"
	c.server.Kubectl("drain", "agent", "--pod-selector=k8s-app=kube-dns")
	awaitKubectl(t, c.server.Host, replicas, "1,1,1")
	c.agent.await(t, "outside.example.", c.server.outside)
	c.server.Kubectl("uncordon", "agent")
	awaitKubectl(t, c.server.Host, replicas, "2,2,2")
	for _, step := range [][2]string{{"3", "3,3,3"}, {"0", "0,,"}, {"1", "2,2,2"}} {
		c.server.Kubectl("scale", "deployment", "-n", "kube-system", "coredns", "--replicas="+step[0])
		awaitKubectl(t, c.server.Host, replicas, step[1])
	}
	testOwnCoreDNS(t, c)
	awaitKubectl(t, c.server.Host, "get addon -n kube-system coredns -o jsonpath={.status.state}", "Ready")
}

func testBadCustomDNS(t *testing.T, c dnsCluster) {
	// The pods have just been replaced, and so have started with the bad key.
	awaitCommand(t, c.server.Host, "knarr status", []string{"typo.override:1", "Unknown directive 'forwrd'"})
	c.server.await(t, "nas.example.test.", "192.0.2.50")
	c.server.await(t, "agent.", c.agent.IP)

	// New pods see a change without the kubelet's delay.
	change := func(keys, mark string) {
		c.server.WriteManifest("dns.yaml", lanDNS+keys)
		awaitKubectl(t, c.server.Host, "get configmap -n kube-system coredns-custom -o jsonpath={.data}", mark)
		c.server.Kubectl("delete", "pods", "-n", "kube-system", "-l", "k8s-app=kube-dns")
	}
	change("  out.override: forward . 127.0.0.1\n", "127.0.0.1")
	awaitCommand(t, c.server.Host, "knarr status", []string{"out.override of coredns-custom is left out: CoreDNS exited"},
		"typo")
	testOwnCoreDNS(t, c)

	change("  out.override: log\n", `"log"`)
	c.agent.await(t, "nas.example.test.", "192.0.2.50")
	awaitCommand(t, c.server.Host, "knarr status", []string{"add-ons"}, "coredns-custom")
}
