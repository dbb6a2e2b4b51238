//go:build e2e

package e2e

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	nadv1 "github.com/k8snetworkplumbingwg/network-attachment-definition-client/pkg/apis/k8s.cni.cncf.io/v1"
	corev1 "k8s.io/api/core/v1"

	"knarr/internal/protocol/attach"
	"knarr/test/lab"
)

// homeLAN is a second subnet on the lab's switch, with the outsider as its router and DHCP server.
type homeLAN struct {
	t                     *testing.T
	c                     *featured
	server, agent, router *lab.Host
}

const (
	homeNamespace = "home"
	dhcpLog       = "/tmp/udhcpd.log"
)

func homeLANOf(t *testing.T, c *featured) homeLAN {
	return homeLAN{t, c, c.Server.For(t), c.Agent.For(t), c.outsider.For(t)}
}

// serveDHCP lends two addresses for 4 s at a time. The server outlasts the subtest.
func (h homeLAN) serveDHCP(first int) {
	for _, earlier := range h.router.FindProcesses("udhcpd") {
		h.router.Signal(earlier.PID, syscall.SIGKILL)
	}
	h.router.WriteFile("/tmp/udhcpd.conf", fmt.Sprintf("interface eth0\nstart 192.168.1.%d\nend 192.168.1.%d\n"+
		"lease_file /tmp/udhcpd.leases\npidfile /tmp/udhcpd.pid\nmin_lease 4\noption lease 4\n"+
		"option subnet 255.255.255.0\noption router 192.168.1.1\n", first, first+1))
	h.c.outsider.Start("sh", "-c", "exec busybox udhcpd -f -a 20 /tmp/udhcpd.conf 2>>"+dhcpLog)
}

func (h homeLAN) apply(manifest string, arguments ...string) {
	h.server.WriteFile("/tmp/home.yaml", manifest)
	h.server.Kubectl(append([]string{"apply", "-f", "/tmp/home.yaml"}, arguments...)...)
}

func networkYAML(namespace, name, allowed, config string) string {
	return fmt.Sprintf("apiVersion: k8s.cni.cncf.io/v1\nkind: NetworkAttachmentDefinition\n"+
		"metadata: {namespace: %s, name: %s, annotations: {knarr.io/allowed-namespaces: %q}}\nspec: {config: %q}\n",
		namespace, name, allowed, config)
}

func (h homeLAN) pod(name string, on *lab.Host, networks string) *lab.Pod {
	return h.server.CreatePod(name, lab.InNamespace(homeNamespace), lab.OnNode(on.Name), func(pod *corev1.Pod) {
		pod.Annotations = map[string]string{attach.Annotation: networks}
	})
}

func (h homeLAN) statusOf(pod *lab.Pod) (statuses []nadv1.NetworkStatus) {
	h.t.Helper()
	text := pod.WaitReady().Annotations[nadv1.NetworkStatusAnnot]
	if err := json.Unmarshal([]byte(text), &statuses); err != nil || len(statuses) < 2 || len(statuses[1].IPs) == 0 {
		h.t.Fatalf("pod %s has the status %q: %v", pod.Name, text, err)
	}
	return statuses
}

// hub returns a field of the example's pod, once that has all that is wanted.
func (h homeLAN) hub(field string, wanted ...string) string {
	h.t.Helper()
	return awaitKubectl(h.t, h.server, "-n home get pod -l app=hub -o jsonpath={.items[0]."+field+"}", wanted...)
}

// awaitHub waits until the example's pod serves the LAN at an address that begins with prefix.
func (h homeLAN) awaitHub(prefix string) (address string) {
	h.t.Helper()
	status := h.hub(`metadata.annotations.k8s\.v1\.cni\.cncf\.io/network-status`, prefix)
	address, _, _ = strings.Cut(status[strings.Index(status, prefix):], `"`)
	lab.AwaitOutput(h.t, h.router, "timeout 2 busybox wget -qO- http://"+address+":8080", "Hello, LAN")
	return address
}

func (h homeLAN) hubsNode() *lab.Host {
	if h.hub("spec.nodeName") == h.agent.Name {
		return h.agent
	}
	return h.server
}

func (h homeLAN) awaitRenewal(address string) {
	h.t.Helper()
	count := func() int { return strings.Count(h.router.ReadFile(dhcpLog), "ACK to "+address) }
	before := count()
	lab.Eventually(h.t, "a renewal of "+address, func() error {
		if count() == before {
			return errors.New("there was none")
		}
		return nil
	})
}

func testSecondaryNetworks(t *testing.T, c *featured) {
	h := homeLANOf(t, c)
	h.router.Run("ip", "address", "add", "192.168.1.1/24", "dev", "eth0")
	h.serveDHCP(100)
	// A new port of this bridge is blocked for 4 s. The address is another namespace's, which only a probe can find.
	h.server.Run("sh", "-ec", `ip link add tree0 up type bridge stp_state 1 forward_delay 200
		ip netns add leaf; ip link add leaf up master tree0 type veth peer eth0 netns leaf
		ip -n leaf address add 192.168.3.1/24 dev eth0; ip -n leaf link set eth0 up`)
	example, err := os.ReadFile(examplesSource + "/secondary-networks/lan.yaml")
	if err != nil {
		t.Fatal(err)
	}
	h.apply(documents(namespaceYAML(homeNamespace),
		networkYAML("home", "fixed", "", `{"type": "macvlan", "master": "eth0", "ipam": {"type": "static"}}`),
		networkYAML("home", "range", "", `{"type": "macvlan", "ipam": {"type": "host-local",
			"subnet": "192.168.1.0/24", "rangeStart": "192.168.1.50", "rangeEnd": "192.168.1.52"}}`),
		networkYAML("home", "tree", "", `{"type": "bridge", "bridge": "tree0", "ipam": {"type": "static"}}`),
		networkYAML("default", "closed", "", `{"type": "macvlan"}`),
		networkYAML("default", "inner", "home", `{"type": "bridge", "bridge": "inner0", "ipam": {"type": "host-local",
			"ranges": [[{"subnet": "192.168.2.0/24"}], [{"subnet": "2001:db8:2::/64"}]]}}`)))
	h.apply(strings.ReplaceAll(string(example), helloImage, lab.ToolboxImage), "-n", homeNamespace)
	left, right := h.pod("left", h.server, "range"), h.pod("right", h.agent, "range, default/inner@inner")
	fixed := h.pod("fixed", h.agent, `[{"name": "fixed", "ips": ["192.168.1.20/24"], "mac": "02:00:00:00:01:20",
		"interface": "lan"}, {"name": "inner", "namespace": "default"}, {"name": "lan"}]`)

	statuses := h.statusOf(fixed)
	assertEqual(t, "the first status", fmt.Sprint(statuses[0].Default, statuses[0].Interface, statuses[0].IPs),
		fmt.Sprint(true, "eth0", fixed.IPs()))
	assertEqual(t, "the second", fmt.Sprintln(statuses[1].Name, statuses[1].Interface, statuses[1].Mac, statuses[1].IPs),
		"home/fixed lan 02:00:00:00:01:20 [192.168.1.20]\n")
	assertEqual(t, "who has the fixed address", slices.Contains(h.router.WhoHas("192.168.1.20"), statuses[1].Mac), true)
	assertContains(t, fixed.Exec("ip", "route", "get", "10.43.0.10"), "dev eth0")
	assertContains(t, fixed.Exec("ip", "route", "get", "192.168.1.1", "from", fixed.IP()), "dev eth0")
	assertEqual(t, "the rank of a router's default route",
		fixed.Exec("cat", "/proc/sys/net/ipv6/conf/lan/ra_defrtr_metric"), "2048")
	near, far := h.statusOf(left)[1].IPs[0], h.statusOf(right)[1].IPs[0]
	if near == far {
		t.Errorf("pods on two nodes have %s", near)
	}
	awaitPage(t, left, "http://"+far+":"+lab.ToolboxPort)
	awaitPage(t, right, "http://"+statuses[2].IPs[0]+":"+lab.ToolboxPort)
	awaitPage(t, right, "http://["+statuses[2].IPs[1]+"]:"+lab.ToolboxPort)
	h.awaitRenewal(h.awaitHub("192.168.1.10"))

	h.checkRefusals()

	cable := h.router.Capture()
	h.server.Kubectl("delete", "net-attach-def", "--all-namespaces",
		"--field-selector=metadata.name!=lan,metadata.name!=range")
	fixed.Delete()
	right.Delete()
	awaitCommand(t, h.agent, "ip link; find "+attach.Dir+"/addresses -name '[0-9]*'", []string{"cni0"},
		"inner0", "192.168.", "2001:")
	const release = "\x35\x01\x07"
	if !slices.ContainsFunc(cable.Drain(), func(frame []byte) bool { return bytes.Contains(frame, []byte(release)) }) {
		t.Error("the DHCP lease was not given back")
	}
	left.Delete()
}

func (h homeLAN) checkRefusals() {
	cases := []struct{ pod, networks, event string }{
		{"unknown", "range,nowhere", "network home/nowhere: there is no such"},
		{"foreign", "default/closed", "does not list the namespace home"},
		{"blocked", `[{"name": "tree", "ips": ["192.168.3.1/24"]}]`, "192.168.3.1 is in use by"},
		{"taken", `[{"name": "fixed", "ips": ["192.168.1.1/24"]}]`, "192.168.1.1 is in use by " + h.router.MAC()},
	}
	var pods []*lab.Pod
	for _, c := range cases {
		pods = append(pods, h.pod(c.pod, h.server, c.networks))
	}
	for i, c := range cases {
		awaitKubectl(h.t, h.server, "-n home get events --field-selector=involvedObject.name="+c.pod, c.event)
		if err := pods[i].Refresh(); err != nil || pods[i].Status.Phase != corev1.PodPending {
			h.t.Errorf("pod %s is %s: %v", c.pod, pods[i].Status.Phase, err)
		}
		pods[i].Delete()
	}
}

// testSecondaryNetworksRestart kills a node process, so no other subtest may run beside it.
func testSecondaryNetworksRestart(t *testing.T, c *featured) {
	h := homeLANOf(t, c)
	node, address := h.hubsNode(), h.awaitHub("192.168.1.10")
	unheard := h.pod("unheard", node, "range")
	held, sandbox := h.statusOf(unheard)[1].IPs[0], node.Run("knarr", "crictl", "pods", "-q", "--name=unheard")

	// To the plugin, the node process is away from here on.
	node.Remove(attach.Socket)
	plain := h.pod("plain", node, "")
	unheard.Delete()
	plain.WaitReady().Delete()
	awaitCommand(t, node, "ls /var/lib/cni/results", nil, sandbox)
	assertContains(t, node.Run("find", attach.Dir), held)

	killChild(t, node, "node")
	awaitCommand(t, node, "find "+attach.Dir, []string{attach.Socket}, held, sandbox)
	h.awaitRenewal(address)

	h.serveDHCP(200)
	h.awaitHub("192.168.1.20")
	assertLacks(t, h.server.Kubectl("-n", homeNamespace, "exec", "deploy/hub", "--", "ip", "address"), address)
}

func testSecondaryNetworksOff(t *testing.T, c *featured) {
	h := homeLANOf(t, c)
	for _, node := range []*lab.Host{h.server, h.agent} {
		awaitCommand(t, node, "ls /run/knarr; cat "+lab.DataDir+"/agent/etc/cni/net.d/*", []string{"portmap"},
			"secondary", attach.Plugin)
	}
	awaitCommand(t, h.server, "knarr kubectl -n home get pod -l app=hub -o yaml", []string{"restartCount: 0"},
		nadv1.NetworkStatusAnnot)
	awaitCommand(t, h.server, "knarr kubectl -n home exec deploy/hub -- ip link", []string{"eth0"}, "net1")
	assertContains(t, h.server.Kubectl("-n", homeNamespace, "get", "net-attach-def"), "lan")
}
