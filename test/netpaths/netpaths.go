// Package netpaths sends markers along every kind of path between two nodes, and
// looks for them on the cable between the nodes.
package netpaths

import (
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"

	"knarr/test/lab"
)

const (
	// EchoPort is where the far pod answers.
	EchoPort = 7000
	hostPort = 7001
	nodePort = 30700
	// extraAddress is a second address of the server, in no subnet of the others.
	extraAddress = "198.51.100.1"
)

const service = `{apiVersion: v1, kind: Service, metadata: {name: far}, spec: {type: NodePort, ipFamilyPolicy: PreferDualStack,
  selector: {app: far}, ports: [{name: tcp, port: 7000, nodePort: 30700}, {name: udp, protocol: UDP, port: 7000, nodePort: 30700}]}}`

// Pair is a pod near, on the server, and one far, on the agent.
type Pair struct {
	Lab           *lab.Lab
	Server, Agent *lab.Host
	Near, Far     *lab.Pod
	// InNear and InFar are the pods' network stacks.
	InNear, InFar *lab.Network

	serviceIPs []string
}

// Deploy starts the pods and their Service on two Ready nodes.
func Deploy(network *lab.Lab, server, agent *lab.Host) *Pair {
	p := &Pair{Lab: network, Server: server, Agent: agent}
	p.Near = server.CreatePod("near", lab.OnNode(server.Name))
	p.Far = server.RunPod("far", lab.OnNode(agent.Name), lab.Label("app", "far"), func(pod *corev1.Pod) {
		pod.Spec.Containers[0].Ports = []corev1.ContainerPort{
			{ContainerPort: EchoPort, HostPort: hostPort},
			{ContainerPort: EchoPort, HostPort: hostPort, Protocol: corev1.ProtocolUDP},
		}
	})
	p.InNear, p.InFar = server.NetworkOf(p.Near.WaitReady()), agent.NetworkOf(p.Far)
	Echo(p.InFar, EchoPort)
	Echo(p.InNear, EchoPort)
	server.WriteFile("/root/far.yaml", service)
	p.serviceIPs = strings.Fields(server.Kubectl("create", "-f", "/root/far.yaml", "-o", "jsonpath={.spec.clusterIPs[*]}"))
	if server.IP != "" {
		server.Run("ip", "address", "add", extraAddress+"/32", "dev", "eth0")
	}
	return p
}

type path struct {
	name string
	from *lab.Network
	host string
	port int
	// size is that of the packet, where it matters.
	size int
}

// paths all cross the agent's cable as traffic of the pod network.
func (p *Pair) paths(t *testing.T) []path {
	var all []path
	mtu := p.PodMTU(t)
	for i, far := range p.Far.IPs() {
		near, serviceIP := p.Near.IPs()[i], p.serviceIPs[i]
		all = append(all,
			path{"pod to pod", p.InNear, far, EchoPort, 0},
			path{"pod to pod, the other way", p.InFar, near, EchoPort, 0},
			path{"a full-size packet", p.InNear, far, EchoPort, mtu},
			path{"node to remote pod", p.Server.Network, far, EchoPort, 0},
			path{"pod to Service", p.InNear, serviceIP, EchoPort, 0},
			path{"node to Service", p.Server.Network, serviceIP, EchoPort, 0},
			path{"pod to a remote hostPort", p.InNear, gatewayOf(far), hostPort, 0},
			path{"node to a remote hostPort", p.Server.Network, gatewayOf(far), hostPort, 0},
			path{"pod to a remote NodePort", p.InNear, gatewayOf(far), nodePort, 0},
			path{"outsider to NodePort", p.Lab.Gateway, lanAddress(p.Server, far), nodePort, 0},
		)
		addresses := []string{lanAddress(p.Server, far), gatewayOf(near)}
		if !strings.Contains(far, ":") {
			addresses = append(addresses, extraAddress)
		}
		for _, address := range addresses {
			all = append(all, path{"pod to NodePort", p.InNear, address, nodePort, 0},
				path{"node to NodePort", p.Server.Network, address, nodePort, 0})
		}
	}
	return all
}

func gatewayOf(podIP string) string {
	addr, bits := netip.MustParseAddr(podIP), 24
	if addr.Is6() {
		bits = 64
	}
	return netip.PrefixFrom(addr, bits).Masked().Addr().Next().String()
}

func lanAddress(host *lab.Host, like string) string {
	if strings.Contains(like, ":") {
		return host.IPv6
	}
	return host.IP
}

// PodMTU is the largest packet between the pods. The two bridges differ while only
// one has a port left from a backend with a smaller MTU.
func (p *Pair) PodMTU(t *testing.T) int {
	t.Helper()
	return min(bridgeMTU(t, p.Server), bridgeMTU(t, p.Agent))
}

func bridgeMTU(t *testing.T, node *lab.Host) (mtu int) {
	t.Helper()
	lab.Eventually(t, "cni0 on "+node.Name, func() error {
		return node.Do(func() error {
			link, err := netlink.LinkByName("cni0")
			if err == nil {
				mtu = link.Attrs().MTU
			}
			return err
		})
	})
	return mtu
}

// Wire is what the cable shows of a marker.
type Wire int

// The ways in which a backend carries packets.
const (
	Readable Wire = iota
	Encrypted
)

// Check waits for each path to deliver a marker of its own over TCP and UDP, and
// compares the cable's frames, those of failed tries too, with what is wanted.
func (p *Pair) Check(t *testing.T, wanted Wire) {
	t.Helper()
	// A path MTU that was learnt under another backend would last ten minutes.
	for _, network := range []*lab.Network{p.InNear, p.InFar, p.Server.Network, p.Agent.Network} {
		if err := network.Do(func() error {
			return os.WriteFile("/proc/sys/net/ipv4/route/flush", []byte("1"), 0)
		}); err != nil {
			t.Fatal(err)
		}
	}
	cable := p.Agent.For(t).Capture()
	for _, way := range p.paths(t) {
		for _, protocol := range []string{"tcp", "udp"} {
			marker := rand.Text()
			what := fmt.Sprintf("%s (%s to %s)", way.name, protocol, net.JoinHostPort(way.host, fmt.Sprint(way.port)))
			lab.Eventually(t, what, func() error {
				return Send(way.from, protocol, way.host, way.port, way.message(marker), 2*time.Second)
			})
			frames := cable.Drain()
			seen := slices.ContainsFunc(frames, func(frame []byte) bool { return bytes.Contains(frame, []byte(marker)) })
			switch {
			case len(frames) < 2:
				t.Errorf("%s did not cross the cable", what)
			case seen != (wanted == Readable):
				t.Errorf("%s: the marker is readable on the cable: %t", what, seen)
			case slices.ContainsFunc(frames, isFragment):
				t.Errorf("%s was fragmented on the cable: %.64x", what, frames[slices.IndexFunc(frames, isFragment)])
			}
		}
	}
	// These reach the agent as its own traffic, outside the pod network.
	for _, far := range p.Far.IPs() {
		for _, from := range []*lab.Network{p.Lab.Gateway, p.InNear} {
			for _, port := range []int{hostPort, nodePort} {
				Await(t, from, lanAddress(p.Agent, far), port)
			}
		}
	}
}

// Await waits until an Echo answers over TCP.
func Await(t *testing.T, from *lab.Network, host string, port int) {
	t.Helper()
	lab.Eventually(t, fmt.Sprintf("an answer from %s port %d", host, port), func() error {
		return Send(from, "tcp", host, port, "hello", time.Second)
	})
}

func (way path) message(marker string) string {
	headers := 20 + 8
	if strings.Contains(way.host, ":") {
		headers = 40 + 8
	}
	return marker + strings.Repeat(".", max(way.size-headers-len(marker), 0))
}

// isFragment passes over key exchanges, which may be large.
func isFragment(frame []byte) bool {
	const ethernet, moreFragments, ikePort = 14, 0x20, 500
	if len(frame) < ethernet+40 {
		return false
	}
	switch packet := frame[ethernet:]; binary.BigEndian.Uint16(frame[12:]) {
	case unix.ETH_P_IP:
		return packet[6]&moreFragments != 0 && binary.BigEndian.Uint16(packet[22:]) != ikePort
	case unix.ETH_P_IPV6:
		return packet[6] == unix.IPPROTO_FRAGMENT
	}
	return false
}
