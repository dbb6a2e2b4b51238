//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"knarr/test/lab"
	"knarr/test/netpaths"
)

// vxlanProbe is a header with the VNI 1 and no frame.
const vxlanProbe = "\x08\x00\x00\x00\x00\x00\x01\x00probe"

// sendAs sends one datagram. A source that is not empty need not be the sender's own.
func sendAs(t *testing.T, from *lab.Network, source, target string, port int, message string) {
	t.Helper()
	dialer := net.Dialer{LocalAddr: &net.UDPAddr{IP: net.ParseIP(source)},
		Control: func(_, _ string, raw syscall.RawConn) (err error) {
			failure := raw.Control(func(fd uintptr) {
				err = unix.SetsockoptInt(int(fd), unix.IPPROTO_IP, unix.IP_TRANSPARENT, 1)
			})
			return errors.Join(failure, err)
		}}
	err := from.Do(func() error {
		conn, err := dialer.Dial("udp", net.JoinHostPort(target, strconv.Itoa(port)))
		if err != nil {
			return err
		}
		defer conn.Close()
		_, err = conn.Write([]byte(message))
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}

// reachTunnel counts the senders whose packet passes the filters before a node's vxlan
// port. Nothing answers there, so a longer packet from a peer marks the end.
func reachTunnel(t *testing.T, peer, node *lab.Host, address string, senders ...*lab.Network) int {
	t.Helper()
	const rule = " INPUT -t security -p udp --dport 8472 -m length --length "
	program, headers := "iptables", 28
	if strings.Contains(address, ":") {
		program, headers = "ip6tables", 48
	}
	// The security table is the last that a packet passes.
	node.Run("sh", "-c", fmt.Sprintf("%[1]s -t security -F && %[1]s -A%[2]s%[3]d && %[1]s -A%[2]s%[4]d", program, rule,
		headers+len(vxlanProbe), headers+len(vxlanProbe)+1))
	for _, from := range senders {
		sendAs(t, from, "", address, 8472, vxlanProbe)
	}
	count := func(number string) int {
		packets, err := strconv.Atoi(strings.Fields(node.Run(program, "-t", "security", "-nvxL", "INPUT", number))[0])
		if err != nil {
			t.Fatal(err)
		}
		return packets
	}
	lab.Eventually(t, "the peer's packet at "+address, func() error {
		sendAs(t, peer.Network, "", address, 8472, vxlanProbe+".")
		if count("2") == 0 {
			return errors.New("it has not arrived")
		}
		return nil
	})
	return count("1")
}

func testTunnelIsForNodes(t *testing.T, c *twoNodes) {
	const unlisted = "192.0.2.77"
	c.Agent.Run("ip", "address", "add", unlisted+"/32", "dev", "eth0")
	for _, address := range []string{c.Agent.IP, c.Agent.IPv6, unlisted} {
		if address != "" {
			assertEqual(t, "packets from pods and an outsider at "+address,
				reachTunnel(t, c.Server, c.Agent, address, c.InNear, c.InFar, c.Lab.Gateway), 0)
		}
	}
	c.Agent.Run("ip", "address", "delete", unlisted+"/32", "dev", "eth0")
}

func testRestrictedNodePort(t *testing.T, c *twoNodes) {
	const nodePort = 30710
	restrictTo := func(ranges string) {
		c.Server.WriteFile("/root/ranged.yaml",
			fmt.Sprintf(`{apiVersion: v1, kind: Service, metadata: {name: ranged}, spec: {type: LoadBalancer,
			ipFamilyPolicy: PreferDualStack, selector: {app: far}, loadBalancerSourceRanges: [%s], ports: [
			{name: tcp, port: 7010, targetPort: 7000, nodePort: %d}, {name: udp, protocol: UDP, port: 7010, targetPort: 7000, nodePort: %[2]d}]}}`, ranges, nodePort))
		c.Server.Kubectl("apply", "-f", "/root/ranged.yaml")
	}
	awaitClosed := func(address string) {
		lab.Eventually(t, "the NodePort to close at "+address, func() error {
			for _, protocol := range []string{"tcp", "udp"} {
				if netpaths.Send(c.Lab.Gateway, protocol, address, nodePort, "probe", 500*time.Millisecond) == nil {
					return errors.New("it answers over " + protocol)
				}
			}
			return nil
		})
	}
	restrictTo("")
	for _, address := range strings.Fields(c.Agent.IP + " " + c.Agent.IPv6) {
		netpaths.Await(t, c.Lab.Gateway, address, nodePort)
	}
	restrictTo(c.Server.IP + "/32")
	for _, address := range strings.Fields(c.Agent.IP + " " + c.Agent.IPv6) {
		awaitClosed(address)
	}
	netpaths.Await(t, c.Server.Network, c.Agent.IP, nodePort)

	c.Agent.Run("sh", "-c", "nft delete table inet knarr-node-ports || iptables -t mangle -F KNARR-NODE-PORTS")
	awaitClosed(c.Agent.IP)
	c.Server.Kubectl("delete", "service", "ranged")
	awaitCommand(t, c.Agent, "nft list tables; iptables -t mangle -S", nil, "knarr-node-ports", "KNARR-NODE-PORTS")
}

// awaitDatagram returns the next message.
func awaitDatagram(t *testing.T, on net.PacketConn) string {
	t.Helper()
	if err := on.SetDeadline(time.Now().Add(lab.Patience)); err != nil {
		t.Fatal(err)
	}
	buffer := make([]byte, 100)
	size, _, err := on.ReadFrom(buffer)
	if err != nil {
		t.Fatal(err)
	}
	return string(buffer[:size])
}

// The pods x/b and x/none have the role b by now. All but x/b are on the agent.
func testPodKeepsItsAddress(t *testing.T, c *policed) {
	target, remote, neighbour, forger := c.endpoints[0], c.endpoints[1], c.endpoints[2], c.endpoints[4]
	inboxes := []net.PacketConn{target.network.ListenPacket("udp4", ":9100"), target.network.ListenPacket("udp6", ":9100")}
	c.enforce(t)
	awaitCommand(t, c.Agent, "nft list tables", nil, "knarr-policy")
	for family, inbox := range inboxes {
		sendAs(t, forger.network, neighbour.ips[family], target.ips[family], 9100, "forged")
		assertEqual(t, "the message while there is no policy", awaitDatagram(t, inbox), "forged")
	}

	c.enforce(t, onlyFromB())
	for family, inbox := range inboxes {
		for _, victim := range []*endpoint{neighbour, remote} {
			sendAs(t, forger.network, victim.ips[family], target.ips[family], 9100, "forged")
		}
		sendAs(t, neighbour.network, "", target.ips[family], 9100, "real")
		assertEqual(t, "the first message", awaitDatagram(t, inbox), "real")
	}

	// With the neighbour's address on its interface, the pod announces it in ARP and NDP.
	var own netlink.Link
	for family, text := range neighbour.ips {
		stolen := netip.MustParseAddr(text)
		address := &netlink.Addr{IPNet: netlink.NewIPNet(stolen.AsSlice()), Flags: unix.IFA_F_NODAD}
		gateway := netip.PrefixFrom(stolen, []int{24, 64}[family]).Masked().Addr().Next()
		err := forger.network.Do(func() (err error) {
			if own, err = netlink.LinkByName("eth0"); err != nil {
				return err
			}
			// There may be no entry.
			_ = netlink.NeighDel(&netlink.Neigh{LinkIndex: own.Attrs().Index, IP: gateway.AsSlice()})
			return netlink.AddrAdd(own, address)
		})
		if err != nil {
			t.Fatal(err)
		}
		c.Agent.Run("ip", "neighbour", "flush", "to", text)
		sendAs(t, forger.network, text, gateway.String(), 9100, "forged")
		assertLacks(t, c.Agent.Run("ip", "neighbour", "show", "to", text), own.Attrs().HardwareAddr.String())
		netpaths.Await(t, c.Agent.Network, text, 80)
		if err := forger.network.Do(func() error { return netlink.AddrDel(own, address) }); err != nil {
			t.Fatal(err)
		}
	}
}
