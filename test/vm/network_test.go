//go:build vm

package vm_test

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"knarr/test/lab"
	"knarr/test/netpaths"
	"knarr/test/vm"
)

// cluster is two lab hosts on the machine's kernel.
type cluster struct {
	*netpaths.Pair
	server, agent *lab.Process
}

// inMachine reports true in the copy of the test that runs inside a new machine.
func inMachine(t *testing.T) bool {
	if !vm.Inside() {
		machine := vm.Boot(t)
		machine.CopyKnarr()
		// Lab hosts may not load modules.
		machine.Run("modprobe", "--all", "br_netfilter", "overlay", "nf_conntrack")
		machine.Rerun()
	}
	return vm.Inside()
}

func startCluster(network *lab.Lab, server, agent *lab.Host, args ...string) *cluster {
	c := &cluster{server: server.StartServer(args...).WaitReady()}
	c.agent = agent.Join(server).WaitReady()
	c.Pair = netpaths.Deploy(network, server, agent)
	return c
}

// switchTo changes the backend, and waits until both nodes show has and none of lacks.
func (c *cluster) switchTo(t *testing.T, backend, has string, lacks ...string) {
	c.server.Stop()
	c.server = c.Server.StartServer("--flannel-backend=" + backend).WaitReady()
	for _, host := range []*lab.Host{c.Server, c.Agent} {
		lab.Eventually(t, backend+" alone on "+host.Name, func() error {
			state := host.Run("sh", "-c", "ip link; ip route; ip xfrm policy; ip xfrm state | grep proto; "+
				"nft list table inet knarr-pods; ps -e; ls -R "+
				lab.DataDir+"/agent/strongswan "+lab.DataDir+"/agent/*.key; true")
			if !strings.Contains(state, has) ||
				slices.ContainsFunc(lacks, func(old string) bool { return strings.Contains(state, old) }) {
				return fmt.Errorf("want %q and none of %q in:\n%s", has, lacks, state)
			}
			return nil
		})
	}
}

// survives does damage on the agent while its pod and the host itself send a
// secret, which must stay off the cable until the paths are back.
func (c *cluster) survives(t *testing.T, name string, damage func()) {
	t.Run(name, func(t *testing.T) {
		cable, secret := c.Agent.For(t).Capture(), rand.Text()
		damage()
		for _, from := range []*lab.Network{c.InFar, c.Agent.Network} {
			for _, near := range c.Near.IPs() {
				lab.Eventually(t, "the path to come back", func() error {
					return netpaths.Send(from, "udp", near, netpaths.EchoPort, secret, 200*time.Millisecond)
				})
			}
		}
		assertUnread(t, cable, secret)
	})
}

func assertUnread(t *testing.T, cable *lab.Capture, secret string) {
	t.Helper()
	if slices.ContainsFunc(cable.Drain(), func(frame []byte) bool { return bytes.Contains(frame, []byte(secret)) }) {
		t.Error("the secret crossed the cable in plain text")
	}
}

func (c *cluster) survivesCommands(t *testing.T, commands ...string) {
	for _, command := range commands {
		c.survives(t, command, func() { c.Agent.Run("sh", "-c", command) })
	}
}

// staysShut does the damage while knarr is not there to repair it.
func (c *cluster) staysShut(t *testing.T, damage string) {
	c.survives(t, "with knarr stopped, "+damage, func() {
		cable, secret := c.Agent.Capture(), rand.Text()
		c.agent.Stop()
		c.Agent.Run("sh", "-c", damage)
		for _, from := range []*lab.Network{c.InFar, c.Agent.Network} {
			// No Service has the second address, so no rule translates it.
			for _, to := range []string{c.Near.IP(), "10.43.0.99"} {
				if netpaths.Send(from, "udp", to, netpaths.EchoPort, secret, time.Second) == nil {
					t.Error("a packet arrived with no tunnel")
				}
			}
		}
		assertUnread(t, cable, secret)
		c.agent = c.Agent.Join(c.Server).WaitReady()
	})
}

func (c *cluster) passesCheck(t *testing.T) {
	if output := c.Server.For(t).Run("knarr", "check", "network",
		"--timeout=5m"); !strings.Contains(output, "No problems found") {
		t.Error(output)
	}
}

func TestEncryptedBackends(t *testing.T) {
	if !inMachine(t) {
		return
	}
	network := lab.New(t)
	server, agent := network.Host("server"), network.Host("agent")
	// The server has Debian's charon, which AppArmor confines. The agent's stands
	// for one built from source, which reads knarr's configuration.
	agent.Run("cp", "/usr/lib/ipsec/charon", "/usr/sbin/charon")
	c := startCluster(network, server, agent)
	t.Run("vxlan shows the markers", func(t *testing.T) { c.Check(t, netpaths.Readable) })

	t.Run("wireguard", func(t *testing.T) {
		c.switchTo(t, "wireguard-native", "dev flannel-wg", "flannel.1")
		c.Check(t, netpaths.Encrypted)
		c.survivesCommands(t, "ip link delete flannel-wg", "ip link set flannel-wg down",
			"ip route delete 10.42.0.0/16 dev flannel-wg", "ip route flush root 10.42.0.0/16")
		c.staysShut(t, "ip link delete flannel-wg; nft flush ruleset")
		c.staysShut(t, "ip link delete flannel-wg; ip route delete unreachable 10.42.0.0/16")
		c.passesCheck(t)
	})
	t.Run("ipsec", func(t *testing.T) {
		c.switchTo(t, "ipsec", "reqid 11", "flannel-wg", "wireguard.key")
		c.Check(t, netpaths.Encrypted)
		agent.Run("test", "-s", lab.DataDir+"/agent/strongswan/strongswan.conf")
		c.survivesCommands(t, "ip xfrm policy flush", "ip xfrm state flush", "ip route flush root 10.42.0.0/16")
		c.survives(t, "charon is killed", func() {
			agent.Signal(agent.FindProcesses("charon")[0].PID, syscall.SIGKILL)
			c.agent.WaitForLog("charon ended")
		})
		c.staysShut(t, "ip xfrm policy flush; ip xfrm state flush")
		c.Check(t, netpaths.Encrypted)
		if key := strings.TrimSpace(server.ReadFile(lab.DataDir +
			"/server/cred/ipsec.psk")); strings.Contains(c.server.Log()+c.agent.Log(), key) {
			t.Error("the key is in the log")
		}
	})
	t.Run("vxlan again", func(t *testing.T) {
		c.switchTo(t, "vxlan", "dev flannel.1", "reqid 11", "unreachable", "ipsec", "charon", "strongswan.conf")
		c.Check(t, netpaths.Readable)
	})
}

func TestWireguardInBothFamilies(t *testing.T) {
	if !inMachine(t) {
		return
	}
	network := lab.New(t)
	c := startCluster(network, network.Host("server", lab.DualStack()), network.Host("agent", lab.DualStack()),
		"--flannel-backend=wireguard", "--cluster-cidr=10.42.0.0/16,fd42::/56", "--service-cidr=10.43.0.0/16,fd43::/112",
		"--flannel-port=4000", "--flannel-port-v6=4001", "--multicast")
	c.Check(t, netpaths.Encrypted)
	t.Run("multicast", c.carriesMulticastUnread)
	if sockets := c.Agent.Run("ss", "-lun"); !strings.Contains(sockets, ":4000 ") || !strings.Contains(sockets, ":4001 ") {
		t.Errorf("the tunnels' ports are not among:\n%s", sockets)
	}
	c.survivesCommands(t, "ip link delete flannel-wg-v6")
	c.agent.Stop()
	c.Check(t, netpaths.Encrypted)
}

func TestMissingPartsAreNamed(t *testing.T) {
	machine := vm.Boot(t)
	machine.CopyKnarr()
	refused := func(backend, wanted string) {
		t.Helper()
		if result := machine.TryRun("knarr", "server", "--flannel-backend="+backend); result.Code != 1 ||
			!strings.Contains(result.Output(), wanted) {
			t.Errorf("%s: exit code %d, want 1 and %q in:\n%s", backend, result.Code, wanted, result.Output())
		}
	}
	machine.Run("systemctl", "start", "strongswan-starter")
	lab.Eventually(t, "the host's charon", func() error { return machine.TryRun("test", "-S", "/run/charon.ctl").Err })
	refused("ipsec", "systemctl disable --now strongswan-starter")
	machine.Run("sh", "-ec", "systemctl stop strongswan-starter; rmmod esp4")
	machine.WriteFile("/etc/modprobe.d/absent.conf",
		"install wireguard /bin/false\ninstall vxlan /bin/false\ninstall esp4 /bin/false\n")
	refused("wireguard", "needs the kernel module wireguard")
	refused("vxlan", "needs the kernel module vxlan")
	refused("ipsec", "needs the kernel module esp4")
	if state := machine.Run("sh", "-c", "ip -br link; nft list ruleset; "+
		"ls "+lab.DataDir+"/server"); strings.Contains(state, "cni0") || strings.Contains(state, "table") ||
		strings.Contains(state, "db") {
		t.Errorf("the refusals left:\n%s", state)
	}
}
