//go:build e2e

package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/vishvananda/netlink"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"knarr/test/lab"
	"knarr/test/netpaths"
)

const (
	storefront                    = "storefront"
	podPortsKey, antreaPodPortKey = "knarr.io/node-port-local", "nodeportlocal.antrea.io"
)

// podPort is an entry of the annotation, as a load balancer reads it.
type podPort struct {
	PodPort  int    `json:"podPort"`
	NodeIP   string `json:"nodeIP"`
	NodePort int    `json:"nodePort"`
	Protocol string `json:"protocol"`
}

func (p podPort) address() string { return net.JoinHostPort(p.NodeIP, strconv.Itoa(p.NodePort)) }

// awaitPodPorts waits until the storefront has so many pods of an app, with so many ports each. It returns them by name.
func awaitPodPorts(t *testing.T, server *lab.Host, app string, pods, each int) (ports map[string][]podPort) {
	t.Helper()
	client := server.Client().CoreV1().Pods(storefront)
	lab.Eventually(t, "the node ports of "+app, func() error {
		list, err := client.List(t.Context(), metav1.ListOptions{LabelSelector: "app=" + app})
		if err != nil || len(list.Items) != pods {
			return errors.Join(err, errors.New("its pods are not all there"))
		}
		ports = map[string][]podPort{}
		for _, pod := range list.Items {
			var own []podPort
			text := pod.Annotations[podPortsKey]
			if text != pod.Annotations[antreaPodPortKey] || text != "" && json.Unmarshal([]byte(text), &own) != nil ||
				len(own) != each {
				return fmt.Errorf("%s has %v", pod.Name, pod.Annotations)
			}
			ports[pod.Name] = own
		}
		return nil
	})
	return ports
}

func awaitBody(t *testing.T, from *lab.Network, url, wanted string) {
	t.Helper()
	lab.Eventually(t, url+" to answer "+wanted, func() error {
		body, err := from.Get(url)
		if err == nil && strings.TrimSpace(body) != wanted {
			return fmt.Errorf("it answers %q", body)
		}
		return err
	})
}

// applyShop applies the example, with the toolbox as its BusyBox.
func applyShop(t *testing.T, server *lab.Host) {
	t.Helper()
	example, err := os.ReadFile(examplesSource + "/node-port-local/shop.yaml")
	if err != nil {
		t.Fatal(err)
	}
	server.WriteFile("/root/shop.yaml", strings.ReplaceAll(string(example), helloImage, lab.ToolboxImage))
	server.Kubectl("apply", "-f", "/root/shop.yaml")
}

// applyAntreaService opts an app in as a load balancer's controller would.
func applyAntreaService(server *lab.Host, app string, ports ...string) {
	server.WriteFile("/root/"+app+".yaml", fmt.Sprintf(`{apiVersion: v1, kind: Service, metadata: {name: %[1]s, `+
		`namespace: %s, annotations: {nodeportlocal.antrea.io/enabled: "true"}}, `+
		`spec: {selector: {app: %[1]s}, ports: [%[3]s]}}`,
		app, storefront, strings.Join(ports, ", ")))
	server.Kubectl("apply", "-f", "/root/"+app+".yaml")
}

func testNodePortLocal(t *testing.T, c *featured) {
	const hostsOwn = 61000
	server, agent, outsider := c.Server.For(t), c.Agent.For(t), c.outsider.For(t)
	for _, node := range []*lab.Host{server, agent} {
		node.Serve(fmt.Sprint(":", hostsOwn), http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprint(w, "the host")
		}))
	}
	applyShop(t, server)
	inShop, onAgent := lab.InNamespace(storefront), lab.OnNode(agent.Name)
	till := server.CreatePod("till", inShop, onAgent, lab.Label("app", "till"))
	for name, ports := range awaitPodPorts(t, server, "shop", 2, 1) {
		assertEqual(t, "the named port", fmt.Sprint(ports[0].PodPort, ports[0].Protocol), "8080tcp")
		awaitBody(t, outsider.Network, "http://"+ports[0].address(), name)
		awaitBody(t, outsider.Network, fmt.Sprint("http://", ports[0].NodeIP, ":", hostsOwn), "the host")
	}

	applyAntreaService(server, "till", "{name: web, port: 80, targetPort: 8080}", "{name: echo, port: 9000, protocol: UDP}")
	ports := awaitPodPorts(t, server, "till", 1, 2)["till"]
	web, echo, inTill := ports[0], ports[1], agent.NetworkOf(till.WaitReady())
	netpaths.Echo(inTill, echo.PodPort)
	awaitBody(t, outsider.Network, "http://"+web.address()+lab.ToolboxClientPath, outsider.IP)
	for _, from := range []*lab.Network{agent.Network, server.Network, inTill, c.InNear, c.InFar} {
		awaitBody(t, from, "http://"+web.address(), "till")
	}
	err := agent.Do(func() error {
		listener, err := net.Listen("tcp", web.address())
		if err == nil {
			listener.Close()
		}
		return err
	})
	assertEqual(t, "the host's programs are kept from the port", errors.Is(err, syscall.EADDRINUSE), true)

	// Neither a pod's author nor its editor decides on ports.
	forged := server.Kubectl("get", "pod", "-n", storefront, "till", "-o",
		`jsonpath={.metadata.annotations.nodeportlocal\.antrea\.io}`)
	forger := server.CreatePod("forger", inShop, onAgent, lab.Label("app", "forger"), func(pod *corev1.Pod) {
		pod.Annotations = map[string]string{podPortsKey: forged, antreaPodPortKey: forged}
	})
	server.Kubectl("annotate", "pod", "-n", storefront, "till", "--overwrite",
		podPortsKey+`=[{"podPort":22,"nodePort":61009}]`)
	awaitPodPorts(t, server, "forger", 1, 0)
	assertEqual(t, "the port after an edit", awaitPodPorts(t, server, "till", 1, 2)["till"][0], web)

	agent.Run("nft", "delete table inet knarr-node-port-local")
	awaitBody(t, outsider.Network, "http://"+web.address(), "till")

	checkPortsEndWithPod(t, agent, outsider, till, web, echo)

	var many []string
	for port := 8080; port < 8091; port++ {
		many = append(many, fmt.Sprintf("{name: p%d, port: %[1]d}", port))
	}
	applyAntreaService(server, forger.Name, many...)
	awaitKubectl(t, server, "get events -n storefront --field-selector reason=NodePortLocalRangeFull",
		"pod/forger", "port 8090/tcp gets no node port, since all of 61000-61009 are in use on agent")
}

// checkPortsEndWithPod looks for what could lead a client to the next pod at the same address.
func checkPortsEndWithPod(t *testing.T, node, client *lab.Host, pod *lab.Pod, web, echo podPort) {
	t.Helper()
	if err := netpaths.Send(client.Network, "udp", echo.NodeIP, echo.NodePort, "hello", 5*time.Second); err != nil {
		t.Error(err)
	}
	tracked := func() (protocols map[uint8]bool, err error) {
		protocols = map[uint8]bool{}
		return protocols, node.Do(func() error {
			flows, err := netlink.ConntrackTableList(netlink.ConntrackTable, netlink.FAMILY_V4)
			for _, flow := range flows {
				if flow.Forward.DstIP.String() == node.IP && flow.Reverse.SrcIP.String() == pod.IP() {
					protocols[flow.Forward.Protocol] = true
				}
			}
			return err
		})
	}
	if before, err := tracked(); err != nil || len(before) != 2 {
		t.Errorf("the protocols with connections to the pod are %v (%v), want TCP and UDP", before, err)
	}
	pod.Delete()
	awaitCommand(t, node, "nft list table inet knarr-node-port-local", nil, pod.IP()+":")
	lab.Eventually(t, "the pod's connections to be forgotten", func() error {
		left, err := tracked()
		if len(left) > 0 {
			return fmt.Errorf("some are left in the protocols %v", left)
		}
		return err
	})
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
	defer cancel()
	if _, err := client.Dial(ctx, "tcp", web.address()); !errors.Is(err, syscall.ECONNREFUSED) {
		t.Errorf("the deleted pod's port: got %v, want a refusal", err)
	}
}

func testNodePortLocalOff(t *testing.T, c *featured) {
	for _, node := range []*lab.Host{c.Server, c.Agent} {
		awaitCommand(t, node.For(t), "nft list tables; ls /run/knarr "+lab.DataDir+"/agent",
			[]string{"knarr-pods"}, "node-port-local")
	}
	annotations := c.Server.For(t).Kubectl("get", "pods", "-A", "-o", "jsonpath={.items[*].metadata.annotations}")
	assertLacks(t, annotations, podPortsKey, antreaPodPortKey)
}
