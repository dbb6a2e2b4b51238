//go:build e2e

package e2e

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/net/ipv4"

	"knarr/test/lab"
)

const (
	chatNamespace, chatGroup = "chat", "239.1.2.3:5000"
	ssdpGroup, mdnsGroup     = "239.255.255.250:1900", "224.0.0.251:5353"
	groupsOfAgent            = `knarr kubectl get node agent -o 'jsonpath={.metadata.annotations.knarr\.io/multicast}'`
)

// groupSocket is a UDP socket in a pod or on a host. Like most programs, it sends with a TTL of 1.
type groupSocket struct {
	*ipv4.PacketConn
	t    *testing.T
	name string
}

// groupParty is a network stack that takes part.
type groupParty struct {
	name, address string
	network       *lab.Network
}

func (p groupParty) socket(t *testing.T, port uint16) groupSocket {
	t.Helper()
	var conn *net.UDPConn
	err := p.network.Do(func() (err error) {
		conn, err = net.ListenUDP("udp4", &net.UDPAddr{Port: int(port)})
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	s := groupSocket{ipv4.NewPacketConn(conn), t, p.name}
	if err := s.SetControlMessage(ipv4.FlagTTL, true); err != nil {
		t.Fatal(err)
	}
	return s
}

func (p groupParty) join(t *testing.T, group string) groupSocket {
	t.Helper()
	address := netip.MustParseAddrPort(group)
	s := p.socket(t, address.Port())
	if err := s.JoinGroup(nil, net.UDPAddrFromAddrPort(address)); err != nil {
		t.Fatal(err)
	}
	return s
}

func (s groupSocket) send(to, text string) {
	s.t.Helper()
	if _, err := s.WriteTo([]byte(text), nil, net.UDPAddrFromAddrPort(netip.MustParseAddrPort(to))); err != nil {
		s.t.Fatal(err)
	}
}

type arrival struct {
	from netip.AddrPort
	ttl  int
}

func (a arrival) String() string { return fmt.Sprint("one from ", a.from, " with TTL ", a.ttl) }

// arrivals waits up to patience for a datagram with this text, and then briefly for any copies of it.
func (s groupSocket) arrivals(text string, patience time.Duration) (all []arrival) {
	buffer := make([]byte, 1<<16)
	for s.SetReadDeadline(time.Now().Add(patience)) == nil {
		size, details, from, err := s.ReadFrom(buffer)
		if err != nil {
			break
		}
		if string(buffer[:size]) == text {
			source := from.(*net.UDPAddr).AddrPort()
			all = append(all, arrival{netip.AddrPortFrom(source.Addr().Unmap(), source.Port()), details.TTL})
			patience = 20 * time.Millisecond
		}
	}
	return all
}

func (s groupSocket) awaitReach(group string, hearers ...groupSocket) {
	s.t.Helper()
	for _, hearer := range hearers {
		probe := time.Now().String()
		lab.Eventually(s.t, hearer.name+" to hear "+s.name+" in "+group, func() error {
			s.send(group, probe)
			if len(hearer.arrivals(probe, 100*time.Millisecond)) == 0 {
				return errors.New("it hears nothing")
			}
			return nil
		})
	}
}

// checkDelivery sends one datagram, which must reach each hearer once from the address given for it, or never if
// that is empty.
func (s groupSocket) checkDelivery(group string, size int, sources map[groupSocket]string) {
	s.t.Helper()
	for hearer, source := range sources {
		if source != "" {
			s.awaitReach(group, hearer)
		}
	}
	ttl, err := s.MulticastTTL()
	if err != nil {
		s.t.Fatal(err)
	}
	text := fmt.Sprintf("%-*d", size, time.Now().UnixNano())
	s.send(group, text)
	for hearer, source := range sources {
		var wanted []arrival
		patience := 50 * time.Millisecond
		if source != "" {
			port := uint16(s.LocalAddr().(*net.UDPAddr).Port)
			wanted, patience = []arrival{{netip.AddrPortFrom(netip.MustParseAddr(source), port), ttl}}, 5*time.Second
		}
		if got := hearer.arrivals(text, patience); !slices.Equal(got, wanted) {
			s.t.Errorf("%d bytes from %s to %s: %s got %v, want %v", size, s.name, group, hearer.name, got, wanted)
		}
	}
}

// chat is the example, and some more pods in its namespace. The speaker and the talker are on the server.
type chat struct {
	server, agent                           *lab.Host
	speaker, talker, listener, shut, mortal groupParty
	lan, onServer, onAgent                  groupParty
}

// startChat puts the toolbox in the place of socat, whose sockets the test then opens itself.
func startChat(t *testing.T, c *featured) chat {
	server, agent := c.Server.For(t), c.Agent.For(t)
	example, err := os.ReadFile(examplesSource + "/multicast/chat.yaml")
	if err != nil {
		t.Fatal(err)
	}
	socat := regexp.MustCompile(`image: .*\n *command: .*`)
	manifest := socat.ReplaceAllString(string(example), "image: "+lab.ToolboxImage)
	for pod, node := range map[string]string{"listener": agent.Name, "speaker": server.Name} {
		containers := "containers:\n    - name: " + pod
		manifest = strings.Replace(manifest, containers, "nodeName: "+node+"\n  "+containers, 1)
	}
	server.WriteFile("/root/chat.yaml", manifest+"---\n{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, "+
		"metadata: {name: shut, namespace: chat}, spec: {podSelector: {matchLabels: {role: shut}}}}\n")
	// A new namespace gets its service account a moment later.
	awaitKubectl(t, server, "apply -f /root/chat.yaml")
	inChat := lab.InNamespace(chatNamespace)
	talker := server.CreatePod("talker", inChat, lab.OnNode(server.Name))
	server.CreatePod("shut", inChat, lab.OnNode(agent.Name), lab.Label("role", "shut"))
	server.CreatePod("mortal", inChat, lab.OnNode(agent.Name))
	inPod := func(name string, node *lab.Host) groupParty {
		pod := talker.For(t)
		pod.Pod = talker.DeepCopy()
		pod.Name = name
		return groupParty{name, pod.WaitReady().IP(), node.NetworkOf(pod)}
	}
	onHost := func(host *lab.Host) groupParty { return groupParty{host.Name, host.IP, host.Network} }
	return chat{
		server: server, agent: agent, speaker: inPod("speaker", server), talker: inPod("talker", server),
		listener: inPod("listener", agent), shut: inPod("shut", agent), mortal: inPod("mortal", agent),
		lan: onHost(c.outsider), onServer: onHost(server), onAgent: onHost(agent),
	}
}

func testMulticast(t *testing.T, c *featured) {
	pods := startChat(t, c)
	runAll(t, func(*testing.T) chat { return pods }, []subtest[chat]{
		{"every path once", testMulticastPaths},
		{"discovery", testMulticastDiscovery},
		{"guards", testMulticastGuards},
		{"leaving", testMulticastLeaving},
	}...)
}

func testMulticastPaths(t *testing.T, c chat) {
	far, near, shut := c.listener.join(t, chatGroup), c.talker.join(t, chatGroup), c.shut.join(t, chatGroup)
	lan, program := c.lan.join(t, chatGroup), c.onAgent.join(t, chatGroup)
	speaker, device, daemon := c.speaker.socket(t, 0), c.lan.socket(t, 0), c.onServer.socket(t, 0)
	// These fit everywhere, fill a pod's packet, fill the LAN's, and need fragments.
	for _, size := range []int{100, 1422, 1472, 9000} {
		speaker.checkDelivery(chatGroup, size, map[groupSocket]string{
			far: c.speaker.address, near: c.speaker.address, lan: c.server.IP, program: c.server.IP, shut: "",
		})
		device.checkDelivery(chatGroup, size, map[groupSocket]string{far: c.lan.address, near: c.lan.address, shut: ""})
		daemon.checkDelivery(chatGroup, size, map[groupSocket]string{far: c.server.IP, near: c.server.IP, shut: ""})
	}
}

func testMulticastDiscovery(t *testing.T, c chat) {
	inPod, onLAN, remote := c.talker.join(t, mdnsGroup), c.lan.join(t, mdnsGroup), c.listener.join(t, mdnsGroup)
	if err := errors.Join(inPod.SetMulticastTTL(255), onLAN.SetMulticastTTL(255)); err != nil {
		t.Fatal(err)
	}
	inPod.checkDelivery(mdnsGroup, 100, map[groupSocket]string{onLAN: c.server.IP, remote: c.talker.address})
	onLAN.checkDelivery(mdnsGroup, 100, map[groupSocket]string{inPod: c.lan.address, remote: c.lan.address})

	device, searcher := c.lan.join(t, ssdpGroup), c.talker.socket(t, 0)
	searcher.checkDelivery(ssdpGroup, 100, map[groupSocket]string{device: c.server.IP})
	port := uint16(searcher.LocalAddr().(*net.UDPAddr).Port)
	asker := fmt.Sprint(c.server.IP, ":", port)
	c.lan.socket(t, 0).send(asker, "here")
	assertEqual(t, "the answers that reach the pod", len(searcher.arrivals("here", 5*time.Second)), 1)

	program := c.onServer.socket(t, port)
	searcher.send(ssdpGroup, "again")
	c.lan.socket(t, 0).send(asker, "for the host")
	assertEqual(t, "the datagrams that reach the host's own port", len(program.arrivals("for the host", 5*time.Second)), 1)
}

// tunnelled is a datagram from 192.0.2.99 to chatGroup, as a node would send it to another's tunnel.
func tunnelled(text string) string {
	udp := slices.Concat([]byte{0x13, 0x88, 0x13, 0x88, 0, byte(8 + len(text)), 0, 0}, []byte(text))
	ip := []byte{0x45, 0, 0, byte(20 + len(udp)), 0, 0, 0, 0, 1, 17, 0, 0, 192, 0, 2, 99, 239, 1, 2, 3}
	var sum uint32
	for word := range slices.Chunk(ip, 2) {
		sum += uint32(binary.BigEndian.Uint16(word))
	}
	binary.BigEndian.PutUint16(ip[10:], ^uint16(sum+sum>>16))
	vxlan, ethernet := []byte{8, 0, 0, 0, 0, 0, 1, 0}, []byte{1, 0, 0x5e, 1, 2, 3, 2, 0, 0, 0, 0, 1, 8, 0}
	return string(slices.Concat(vxlan, ethernet, ip, udp))
}

func testMulticastGuards(t *testing.T, c chat) {
	const otherGroup, routersGroup = "239.1.2.4:5001", "224.0.0.9:520"
	far, lan, talker := c.listener.join(t, otherGroup), c.lan.join(t, otherGroup), c.talker.socket(t, 0)
	talker.awaitReach(otherGroup, far, lan)
	c.speaker.socket(t, 0).checkDelivery(otherGroup, 100, map[groupSocket]string{far: "", lan: ""})
	// A pod that may send nothing to the node can still join.
	const heardGroup = "239.1.2.5:5002"
	c.listener.socket(t, 0).awaitReach(heardGroup, c.speaker.join(t, heardGroup))
	talker.checkDelivery(routersGroup, 100, map[groupSocket]string{c.lan.join(t, routersGroup): ""})

	for _, node := range []*lab.Host{c.server, c.agent} {
		node.For(t).Run("nft", "delete table ip knarr-multicast")
	}
	talker.checkDelivery(otherGroup, 100, map[groupSocket]string{far: c.talker.address, lan: c.server.IP})

	hearer := c.listener.join(t, chatGroup)
	talker.awaitReach(chatGroup, hearer)
	end := fmt.Sprint(agentSubnet(c.server.For(t)).Addr().Next(), ":8474")
	ownEnd := netip.MustParsePrefix(c.talker.address + "/24").Masked().Addr().Next()
	node := groupSocket{ipv4.NewPacketConn(c.server.For(t).ListenPacket("udp4", fmt.Sprint(ownEnd, ":0"))), t, "a node"}
	node.send(end, tunnelled("node"))
	assertEqual(t, "what a node sends into the tunnel", len(hearer.arrivals("node", 5*time.Second)), 1)
	talker.send(end, tunnelled("stranger"))
	c.mortal.socket(t, 0).send(end, tunnelled("stranger"))
	c.lan.socket(t, 0).send(c.agent.IP+":8474", tunnelled("stranger"))
	assertEqual(t, "what others send into the tunnel", len(hearer.arrivals("stranger", 200*time.Millisecond)), 0)
}

func testMulticastLeaving(t *testing.T, c chat) {
	const left, orphaned, kept = "239.7.7.1:5011", "239.7.7.2:5012", "239.7.7.3:5013"
	server, agent, talker := c.server.For(t), c.agent.For(t), c.talker.socket(t, 0)
	leaver, orphan, keeper := c.listener.join(t, left), c.mortal.join(t, orphaned), c.listener.join(t, kept)
	other := c.mortal.join(t, kept)
	talker.awaitReach(left, leaver)
	talker.awaitReach(orphaned, orphan)
	talker.awaitReach(kept, keeper, other)
	awaitCommand(t, agent, "ip maddr show dev eth0", []string{"239.7.7.1", "239.7.7.2", "239.7.7.3"})

	leaver.Close()
	other.Close()
	// The test keeps the pod's socket open, so the pod goes without a leave.
	server.Kubectl("delete", "pod", "-n", chatNamespace, "mortal", "--wait=false")
	awaitCommand(t, server, groupsOfAgent, []string{"239.7.7.3", agent.IP}, "239.7.7.1", "239.7.7.2")
	awaitCommand(t, agent, "ip maddr show dev eth0", []string{"239.7.7.3"}, "239.7.7.1", "239.7.7.2")
	awaitCommand(t, server, "bridge fdb show dev knarr-mcast", []string{"07:07:03"}, "07:07:01", "07:07:02")

	before := tunnelledTo(t, agent)
	talker.send(left, "nobody")
	talker.send(orphaned, "nobody")
	talker.send(kept, "somebody")
	assertEqual(t, "the datagrams for the group that is left", len(keeper.arrivals("somebody", 5*time.Second)), 1)
	assertEqual(t, "the packets that came through the tunnel", tunnelledTo(t, agent)-before, 1)
}

func tunnelledTo(t *testing.T, node *lab.Host) (packets uint64) {
	t.Helper()
	err := node.Do(func() error {
		link, err := netlink.LinkByName("knarr-mcast")
		if err == nil {
			packets = link.Attrs().Statistics.RxPackets
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return packets
}

func testMulticastOff(t *testing.T, c *featured) {
	for _, node := range []*lab.Host{c.Server, c.Agent} {
		awaitCommand(t, node.For(t), "ip link; nft list tables; ls /run/knarr "+lab.DataDir+"/agent/etc",
			[]string{"cni0"}, "knarr-mcast", "multicast")
		awaitCommand(t, node.For(t), "nft list table bridge knarr-policy", nil, "knarr-mcast", "relayed")
	}
	assertLacks(t, c.Server.For(t).Kubectl("get", "nodes", "-o", "yaml"), "knarr.io/multicast")
}
