//go:build e2e

package e2e

import (
	"crypto/rand"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"strings"
	"testing"
	"time"

	"knarr/internal/controlplane/credentials"
	"knarr/test/lab"
)

func leavesOf(t *testing.T, host *lab.Host) (leaves []credentials.Certificate) {
	t.Helper()
	var all []credentials.Certificate
	if err := json.Unmarshal([]byte(host.TryRun("knarr", "certificate", "check", "-o", "json").Stdout), &all); err != nil {
		t.Fatal(err)
	}
	for _, cert := range all {
		if !cert.IsCA {
			leaves = append(leaves, cert)
		}
	}
	return leaves
}

func TestRenewal(t *testing.T) {
	t.Parallel()
	network := lab.New(t)
	agent, sleeper := network.Host("agent"), network.Host("sleeper")
	a := startServer(network.Host("a"), "--cluster-init", "--certificate-lifetime=1m").ready()
	token := a.Run("knarr", "token", "create")
	joining := []string{"--server", a.ServerURL(), "--token", token}
	running, asleep := agent.StartAgent(joining...).WaitReady(), sleeper.StartAgent(joining...).WaitReady()
	asleep.Stop()
	a.Run("knarr", "token", "delete", token)
	pod := a.RunPod("survivor", lab.OnNode("agent"))
	container, kubeconfig := containerOf(t, pod), a.ReadFile(lab.KubeconfigPath)

	awaitCommand(t, sleeper, "knarr certificate check || echo failed", []string{"expired on", "failed"})
	for _, host := range []*lab.Host{a.Host, agent} {
		host.Run("knarr", "certificate", "check")
		for _, leaf := range leavesOf(t, host) {
			if time.Until(leaf.Expires) > time.Minute {
				t.Errorf("%s lasts until %s", leaf.Name, leaf.Expires)
			}
		}
	}
	a.WriteFile("/opt/old.yaml", kubeconfig)
	awaitCommand(t, a.Host, "knarr kubectl --kubeconfig=/opt/old.yaml get nodes", []string{"logged in"})

	// Between them, these need every certificate.
	a.WriteManifest("web.yaml", webManifest("web"))
	awaitKubectl(t, a.Host, "exec survivor -- timeout 3 wget -qO- http://web", "web-")
	a.RunPod("later", lab.OnNode("agent"))
	// An exec is retried, since the apiserver drops its connections to kubelets at each renewal.
	awaitKubectl(t, a.Host, "exec later -- echo alive", "alive")
	awaitKubectl(t, a.Host, "top node agent", "agent")
	saveSnapshot(t, a.Host)
	assertLacks(t, a.process.Log()+running.Log(), "restarting", "starting again")

	sleeper.StartAgent(joining...).WaitReady()
	a.RunPod("woken", lab.OnNode("sleeper"))
	awaitKubectl(t, a.Host, "exec woken -- echo alive", "alive")

	keys := func(host *lab.Host) string {
		return host.Run("sh", "-c", "cd "+lab.DataDir+
			"; find agent server -maxdepth 3 -name '*.key' ! -path '*/cred/*' -exec sha256sum {} + 2>/dev/null || true")
	}
	for host, services := range map[*lab.Host][]string{agent: {"--service=kubelet"}, a.Host: nil} {
		before := keys(host)
		host.Run(append([]string{"knarr", "certificate", "rotate"}, services...)...)
		lab.Eventually(t, "new keys on "+host.Name, func() error {
			after := keys(host)
			for line := range strings.Lines(before + "\n") {
				lasting := strings.Contains(line, "-ca.key") || strings.Contains(line, "service.key") ||
					services != nil && !strings.Contains(line, "kubelet")
				if line != "\n" && strings.Contains(after+"\n", line) != lasting {
					return fmt.Errorf("%s should last: %t", line, lasting)
				}
			}
			return nil
		})
		awaitKubectl(t, a.Host, "exec survivor -- hostname", "survivor")
	}
	awaitKubectl(t, a.Host, "get pod survivor -o jsonpath={..containerID}", container)
}

func TestOwnCAsAreUsed(t *testing.T) {
	t.Parallel()
	network := lab.New(t)
	host, own := network.Host("server"), newSelfSigned(t, time.Now(), "Our Root")
	for _, name := range []string{"server-ca", "etcd/peer-ca"} {
		host.WriteFile(tlsDir+"/"+name+".crt", "\ufeff"+strings.ReplaceAll(own.cert, "\n", "\r\n"))
		host.WriteFile(tlsDir+"/"+name+".key", own.key)
	}
	s := startServer(host, "--cluster-init", "--disable=metrics-server,coredns").ready()
	agentHost := network.Host("agent")
	agent := agentHost.Join(host).WaitReady()
	for _, name := range []string{"serving-kube-apiserver", "etcd/peer-server-client"} {
		assertEqual(t, "the issuer of "+name, certificateIn(t, host, tlsDir+"/"+name+".crt").Issuer.CommonName, "Our Root")
	}
	awaitStatus(t, host, "server/tls/server-ca.crt expires on", "your own CA")
	generated := certificateIn(t, host, tlsDir+"/client-ca.crt")
	assertEqual(t, "the years in which knarr's own CA is valid",
		fmt.Sprint(generated.NotBefore.Year(), generated.NotAfter.Year()), "1970 9999")

	later := *own.pair.Leaf
	later.NotAfter = later.NotAfter.AddDate(1, 0, 0)
	der, err := x509.CreateCertificate(rand.Reader, &later, &later, later.PublicKey, own.pair.PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	s.process.Stop()
	host.WriteFile(tlsDir+"/server-ca.crt", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})))
	s.start().ready()
	agent.Stop()
	agentHost.Join(host).WaitReady()
	assertEqual(t, "the expiry of the agent's copy",
		certificateIn(t, agentHost, lab.DataDir+"/agent/server-ca.crt").NotAfter, later.NotAfter)
}
