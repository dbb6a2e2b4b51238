//go:build e2e

package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"knarr/internal/base/retry"
	"knarr/test/lab"
	"knarr/test/netpaths"
)

const auditLog = "/var/log/denied.log"

// policed has five pods in the namespaces x and y on two nodes, and the outside world.
type policed struct {
	*twoNodes
	endpoints []*endpoint
}

func TestNetworkPolicy(t *testing.T) {
	t.Parallel()
	network := lab.New(t)
	server, agent := network.Host("server", lab.DualStack()), network.Host("agent", lab.DualStack())
	c := &policed{twoNodes: startTwoNodes(network, server, agent, dualStackRanges(), "--network-policy-audit-log="+auditLog)}
	server.Kubectl("create", "namespace", "x")
	server.Kubectl("create", "namespace", "y")
	c.endpoints = []*endpoint{
		c.addPod("x", "a", agent, 80), c.addPod("x", "b", server, 81), c.addPod("x", "none", agent, 81),
		c.addPod("y", "a", server, 80), c.addPod("y", "b", agent, 81),
		{name: "outside", ips: []string{lab.GatewayIP, lab.GatewayIPv6}, network: network.Gateway},
	}
	for _, e := range c.endpoints {
		netpaths.Echo(e.network, 80)
		netpaths.Echo(e.network, 81)
	}
	runAll(t, func(*testing.T) *policed { return c }, []subtest[*policed]{
		{"random policies match the model", testPolicyModel},
		{"labels, Services and the node's own traffic", testPolicyFollowsLabels},
		{"a pod cannot pose as another", testPodKeepsItsAddress},
		{"broadcast and multicast", testGroupTraffic},
		{"a new pod is never open", testNewPodIsShut},
		{"restarts open nothing", testPolicyOutlastsRestarts},
		{"with no policies, new pods are held back only while the server is away", testHoldWhileAway},
		{"the audit log", testAuditLog},
		{"disabled", testPolicyDisabled},
	}...)
}

func (c *policed) addPod(namespace, role string, node *lab.Host, webPort int32) *endpoint {
	pod := c.Server.RunPod(role, lab.InNamespace(namespace), lab.OnNode(node.Name), func(pod *corev1.Pod) {
		if role != "none" {
			pod.Labels = map[string]string{"role": role}
		}
		pod.Spec.Containers[0].Ports = []corev1.ContainerPort{{Name: "web", ContainerPort: webPort}}
	})
	c.Lab.RouteToPod(pod, node)
	return &endpoint{name: namespace + "/" + role, namespace: namespace, labels: pod.Labels, ips: pod.IPs(),
		webPort: int(webPort), network: node.NetworkOf(pod)}
}

// enforce replaces all policies, and waits until every flow fares as in the model.
func (c *policed) enforce(t *testing.T, policies ...networkingv1.NetworkPolicy) (denied, total int) {
	t.Helper()
	api := c.Server.Client().NetworkingV1()
	for _, namespace := range []string{"x", "y"} {
		if err := api.NetworkPolicies(namespace).DeleteCollection(t.Context(), metav1.DeleteOptions{},
			metav1.ListOptions{}); err != nil {
			t.Fatal(err)
		}
	}
	for _, policy := range policies {
		if _, err := api.NetworkPolicies(policy.Namespace).Create(t.Context(), &policy, metav1.CreateOptions{}); err != nil {
			t.Fatal(err)
		}
	}
	return c.awaitModel(t, policies...)
}

func (c *policed) awaitModel(t *testing.T, policies ...networkingv1.NetworkPolicy) (denied, total int) {
	t.Helper()
	var flows []flow
	for _, from := range c.endpoints {
		for _, to := range c.endpoints {
			for family := 0; family < 2 && from != to; family++ {
				flows = append(flows, flow{from, to, family, corev1.ProtocolTCP, 80},
					flow{from, to, family, corev1.ProtocolTCP, 81}, flow{from, to, family, corev1.ProtocolUDP, 80})
			}
		}
	}
	text, err := json.Marshal(policies)
	if err != nil {
		t.Fatal(err)
	}
	// All flows must agree in one round, and the allowed ones show that it was long enough.
	lab.Eventually(t, "the flows to match "+string(text), func() error {
		wrong := make([]error, len(flows))
		var probes sync.WaitGroup
		for i, f := range flows {
			probes.Go(func() {
				err := netpaths.Send(f.from.network, strings.ToLower(string(f.protocol)), f.to.ips[f.family], f.port,
					"probe", 800*time.Millisecond)
				if wanted := allows(policies, f); wanted != (err == nil) {
					wrong[i] = fmt.Errorf("%s: want allowed=%t", f, wanted)
				}
			})
		}
		probes.Wait()
		return errors.Join(wrong...)
	})
	for _, f := range flows {
		if !allows(policies, f) {
			denied++
		}
	}
	return denied, len(flows)
}

func testPolicyModel(t *testing.T, c *policed) {
	c.enforce(t)
	var denied, total int
	for seed := range uint64(20) {
		dice := policyDice{rand.New(rand.NewPCG(seed, 4)), c.endpoints}
		d, n := c.enforce(t, dice.policy("one"), dice.policy("two"), dice.policy("three"), dice.policy("four"))
		denied, total = denied+d, total+n
	}
	t.Logf("%d of %d flows were denied", denied, total)
	if denied < total/5 || denied > total*4/5 {
		t.Error("the policies are too one-sided to show much")
	}
}

// onlyFromB isolates all of x, and lets in pods of x with the role b.
func onlyFromB() networkingv1.NetworkPolicy {
	return networkingv1.NetworkPolicy{
		ObjectMeta: metav1.ObjectMeta{Name: "only-b", Namespace: "x"},
		Spec: networkingv1.NetworkPolicySpec{
			PolicyTypes: []networkingv1.PolicyType{networkingv1.PolicyTypeIngress},
			Ingress: []networkingv1.NetworkPolicyIngressRule{{From: []networkingv1.NetworkPolicyPeer{{
				PodSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"role": "b"}},
			}}}},
		},
	}
}

func shutAll() networkingv1.NetworkPolicy {
	return networkingv1.NetworkPolicy{
		ObjectMeta: metav1.ObjectMeta{Name: "shut", Namespace: "x"},
		Spec: networkingv1.NetworkPolicySpec{PolicyTypes: []networkingv1.PolicyType{networkingv1.PolicyTypeIngress,
			networkingv1.PolicyTypeEgress}},
	}
}

func testPolicyFollowsLabels(t *testing.T, c *policed) {
	// As when libvirt's settings are loaded.
	c.Agent.WriteFile("/proc/sys/net/bridge/bridge-nf-call-iptables", "0")
	c.enforce(t, onlyFromB())
	a, b, unlabelled, stranger := c.endpoints[0], c.endpoints[1], c.endpoints[2], c.endpoints[3]
	c.Server.Kubectl("-n", "x", "label", "pod", "none", "role=b")
	unlabelled.labels = map[string]string{"role": "b"}
	c.awaitModel(t, onlyFromB())

	service := c.Server.Kubectl("-n", "x", "expose", "pod", "a", "--port=80", "-o", "jsonpath={.spec.clusterIP}")
	for _, from := range []*lab.Network{b.network, unlabelled.network, a.network, c.Agent.Network} {
		netpaths.Await(t, from, service, 80)
	}
	if netpaths.Send(stranger.network, "tcp", service, 80, "probe", time.Second) == nil {
		t.Error("the Service let a pod of another namespace in")
	}
}

// hammer tries, until stopped, to get any answer from an address, and counts them.
func hammer(from *lab.Network, address string) (stop func() (answers int64)) {
	ctx, cancel := context.WithTimeout(context.Background(), lab.Patience)
	var answers atomic.Int64
	var tries sync.WaitGroup
	tries.Go(func() {
		for retry.Pause(ctx, 10*time.Millisecond) {
			tries.Go(func() {
				// A refusal comes from the pod, before its server has started.
				if err := netpaths.Send(from, "tcp", address, 80, "probe", 300*time.Millisecond); err == nil ||
					errors.Is(err, syscall.ECONNREFUSED) {
					answers.Add(1)
				}
			})
		}
	})
	return func() int64 {
		cancel()
		tries.Wait()
		return answers.Load()
	}
}

func testNewPodIsShut(t *testing.T, c *policed) {
	c.enforce(t, shutAll())
	outside := c.Lab.Gateway.ListenPacket("udp4", ":9000")
	last := netip.MustParseAddr(c.Server.RunPod("last", lab.OnNode("agent")).IP())
	// The pod in y shows that both probes would have noticed an open pod.
	for _, namespace := range []string{"x", "y"} {
		last = last.Next()
		stop := hammer(c.InFar, last.String())
		pod := c.Server.RunPod("new", lab.InNamespace(namespace), lab.OnNode("agent"),
			lab.PodCommand("sh", "-c", "timeout 1 tftp -p -l /image-name -r "+namespace+" "+lab.GatewayIP+
				" 9000; exec serve"))
		assertEqual(t, "the new pod's address", pod.IP(), last.String())
		// The node itself always gets through.
		awaitOutput(t, c.Agent.TryRun, []string{"busybox", "wget", "-qO-", pod.URL("/")}, "new")
		assertEqual(t, "the pod in "+namespace+" answered", stop() > 0, namespace == "y")
	}
	first := make([]byte, 100)
	if err := outside.SetDeadline(time.Now().Add(lab.Patience)); err != nil {
		t.Fatal(err)
	}
	if _, _, err := outside.ReadFrom(first); err != nil {
		t.Fatal(err)
	}
	// A TFTP request has the file's name after two bytes.
	assertEqual(t, "the namespace of the first packet to get out", string(first[2]), "y")
}

func testPolicyOutlastsRestarts(t *testing.T, c *policed) {
	c.enforce(t, onlyFromB())
	stop := hammer(c.InNear, c.endpoints[0].ips[0])
	c.agent.Stop()
	c.server.Stop()
	c.Agent.Run("nft", "delete table inet knarr-pods")
	c.agent = c.Agent.Join(c.Server, "--network-policy-audit-log="+auditLog)
	c.agent.WaitForLog("waiting for the kubelet to register")
	assertContains(t, c.Agent.Run("nft", "list chain inet knarr-pods own-tunnel"), c.Server.IP, "not a node")
	c.server = c.Server.StartServer(dualStackRanges()...).WaitReady()
	c.agent.WaitReady()
	c.Agent.Signal(childOf(t, c.Agent, "node").PID, syscall.SIGKILL)
	// Each of these replaces the table.
	for i := range 10 {
		c.Server.RunPod(fmt.Sprint("churn", i), lab.OnNode("agent")).Delete()
	}
	assertEqual(t, "answers from the isolated pod", stop(), 0)

	c.Agent.Run("nft", "delete table inet knarr-policy; delete table bridge knarr-policy")
	awaitCommand(t, c.Agent, "nft list tables", []string{"inet knarr-policy", "bridge knarr-policy"})
	c.awaitModel(t, onlyFromB())
}

func testHoldWhileAway(t *testing.T, c *policed) {
	c.enforce(t)
	awaitCommand(t, c.Agent, "nft list tables", nil, "knarr-policy")
	c.server.Stop()
	awaitCommand(t, c.Agent, "nft list tables", []string{"knarr-policy"})
	c.awaitModel(t)
	c.server = c.Server.StartServer(dualStackRanges()...).WaitReady()
	awaitCommand(t, c.Agent, "nft list tables", nil, "knarr-policy")
}

func testAuditLog(t *testing.T, c *policed) {
	c.enforce(t, onlyFromB())
	stranger, target := c.endpoints[3], c.endpoints[0]
	start := time.Now()
	for range 500 {
		_ = netpaths.Send(stranger.network, "udp", target.ips[1], 4444, "probe", time.Millisecond) // it is denied
	}
	awaitCommand(t, c.Agent, "grep 'port.:4444' "+auditLog, []string{
		`"direction":"ingress","protocol":"UDP","from":{"pod":"y/a","ip":"` + stranger.ips[1],
		`"to":{"pod":"x/a","ip":"` + target.ips[1] + `","port":4444},"policies":["x/only-b"]`,
	})
	if lines, most := strings.Count(c.Agent.ReadFile(auditLog), ":4444}"),
		21+int(10*time.Since(start).Seconds()); lines > most {
		t.Errorf("%d lines, want at most %d", lines, most)
	}

	c.agent.Stop()
	c.Agent.Run("truncate", "--size=10239K", auditLog)
	c.agent = c.Agent.Join(c.Server, "--network-policy-audit-log="+auditLog).WaitReady()
	c.awaitModel(t, onlyFromB())
	awaitCommand(t, c.Agent, "ls /var/log; stat -c %a "+auditLog, []string{"denied-2", "600"})
}

func testPolicyDisabled(t *testing.T, c *policed) {
	c.enforce(t, shutAll())
	c.restartServer(append(dualStackRanges(), "--disable-network-policy")...)
	c.awaitModel(t)
	awaitCommand(t, c.Agent, "nft list tables", nil, "knarr-policy")
}
