//go:build vm

package vm_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"syscall"
	"testing"

	"knarr/test/lab"
	"knarr/test/netpaths"
)

func TestIPSecWithCertificates(t *testing.T) {
	if !inMachine(t) {
		return
	}
	network := lab.New(t)
	server, agent := network.Host("server"), network.Host("agent")
	// As in TestEncryptedBackends, only the agent's charon reads knarr's configuration.
	agent.Run("cp", "/usr/lib/ipsec/charon", "/usr/sbin/charon")
	server.WriteFile("/etc/rancher/knarr/config.yaml", "flannel-backend: ipsec\nflannel-ipsec-auth: certificate\n")
	c := startCluster(network, server, agent, "--multicast")
	c.Check(t, netpaths.Encrypted)
	t.Run("multicast", c.carriesMulticastUnread)
	if tunnels := server.Run("swanctl", "--list-sas"); !strings.Contains(tunnels, "CN=system:node:agent") {
		t.Errorf("no tunnel names the agent:\n%s", tunnels)
	}
	if found := agent.TryRun("grep", "-rl", "ipsecPSK", lab.DataDir+"/agent/etc"); found.Code != 1 {
		t.Errorf("the agent was given the shared key: %s", found.Output())
	}
	c.survivesCommands(t, "ip xfrm policy flush", "ip xfrm state flush")
	c.survives(t, "a certificate of an earlier host is refused", func() { c.expectAnotherHost(t) })
	c.survives(t, "the certificate is renewed", func() {
		c.server.Stop()
		c.server = server.StartServer("--certificate-lifetime=2m").WaitReady()
		c.agent.WaitForLog("the node's certificate was renewed")
	})

	server.Kubectl("delete", "node", "agent")
	awaitNoTunnel(t, server)
}

// expectAnotherHost makes the agent's Node announce another claim to its name, while only its charon runs.
func (c *cluster) expectAnotherHost(t *testing.T) {
	signalKnarr := func(signal syscall.Signal) {
		for _, process := range c.Agent.FindProcesses("knarr") {
			c.Agent.Signal(process.PID, signal)
		}
	}
	signalKnarr(syscall.SIGSTOP)
	defer signalKnarr(syscall.SIGCONT)

	const key = "flannel.alpha.coreos.com/backend-data"
	var announced struct{ Subject []byte }
	data := c.Server.Kubectl("get", "node", "agent", "-o", fmt.Sprintf("go-template={{index .metadata.annotations %q}}", key))
	if err := json.Unmarshal([]byte(data), &announced); err != nil {
		t.Fatal(err)
	}
	// The claim's UID follows the name.
	announced.Subject[bytes.Index(announced.Subject, []byte("agent/"))+len("agent/")] = 'x'
	changed, err := json.Marshal(announced)
	if err != nil {
		t.Fatal(err)
	}
	c.Server.Kubectl("annotate", "--overwrite", "node", "agent", key+"="+string(changed))
	c.server.WaitForLog("there is no IPsec tunnel to node agent")
	awaitNoTunnel(t, c.Server)
}

func awaitNoTunnel(t *testing.T, host *lab.Host) {
	t.Helper()
	lab.Eventually(t, "the tunnels of "+host.Name+" to end", func() error {
		if tunnels := host.Run("swanctl", "--list-sas"); strings.Contains(tunnels, "INSTALLED") {
			return fmt.Errorf("it has:\n%s", tunnels)
		}
		return nil
	})
}
