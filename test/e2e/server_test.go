//go:build e2e

package e2e

import (
	"fmt"
	"net"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/miekg/dns"

	"knarr/test/lab"
)

// defaultServer is a server with default settings, and a pod to look from.
type defaultServer struct {
	lab     *lab.Lab
	host    *lab.Host
	process *lab.Process
	client  *lab.Pod
}

func TestDefaultServer(t *testing.T) {
	t.Parallel()
	network := lab.New(t)
	serveDNS(network.Gateway, lab.GatewayIP+":53", "outside.example.", "192.0.2.99")
	host := network.Host("server")
	host.WriteManifest("web.yaml", webManifest("web"))
	host.WriteManifest("dns.yaml", customDNS)
	process := host.StartServer().WaitReady()
	client := host.RunPod("client")

	runAll(t, func(t *testing.T) defaultServer {
		return defaultServer{network, host.For(t), process.For(t), client.For(t)}
	}, []subtest[defaultServer]{
		{"a dropped-in Service answers by name", testServiceByName},
		{"start-up is a few readable lines", testStartUpLog},
		{"logs and exec", testLogsAndExec},
		{"CoreDNS", testCoreDNS},
		{"pods leave with the node's address", testMasquerade},
		{"bundled tools", testTools},
		{"a kubeconfig for another machine", testKubeconfigElsewhere},
		{"no anonymous access", testNoAnonymousAccess},
		{"each component has its own identity", testIdentities},
		{"a node is confined to itself", testNodeRestriction},
		{"state is private to root", testPrivateState},
		{"kubelet certificates are verified", testKubeletVerified},
		{"writes are synced before they are acknowledged", testDurability},
		{"image archives", testImageArchives},
		{"a second knarr is refused", testSecondKnarr},
	}...)
}

const customDNS = `apiVersion: v1
kind: ConfigMap
metadata: {name: coredns-custom, namespace: kube-system}
data:
  alias.override: rewrite name exact alias.example. web.default.svc.cluster.local.
  zone.server: |
    zone.example:53 {
      hosts {
        192.0.2.77 host.zone.example
      }
    }
`

// serveDNS answers one name on UDP.
func serveDNS(network *lab.Network, address, name, answer string) {
	server := dns.Server{PacketConn: network.ListenPacket("udp", address)}
	server.Handler = dns.HandlerFunc(func(w dns.ResponseWriter, query *dns.Msg) {
		reply := new(dns.Msg).SetReply(query)
		if question := query.Question[0]; question.Name != name {
			reply.Rcode = dns.RcodeNameError
		} else if question.Qtype == dns.TypeA {
			reply.Answer = []dns.RR{&dns.A{Hdr: dns.RR_Header{Name: name, Rrtype: dns.TypeA, Class: dns.ClassINET},
				A: net.ParseIP(answer)}}
		}
		_ = w.WriteMsg(reply)
	})
	go func() { _ = server.ActivateAndServe() }()
}

func awaitLookUp(t *testing.T, from *lab.Pod, name, answer string) {
	t.Helper()
	awaitOutput(t, from.TryExec, []string{"nslookup", "-type=a", name}, answer)
}

func testServiceByName(t *testing.T, s defaultServer) {
	awaitPage(t, s.client, "http://web", "web-")
	s.host.WriteManifest("later.yaml", webManifest("later"))
	awaitPage(t, s.client, "http://later.default.svc.cluster.local", "later-")
	assertContains(t, s.host.Kubectl("get", "nodes"), "Ready", "control-plane")
}

func testStartUpLog(t *testing.T, s defaultServer) {
	startUp, _, _ := strings.Cut(s.process.Log(), lab.ReadyMessage)
	assertEqual(t, "timed stages", len(regexp.MustCompile(`\[ ?\d+\.\ds\]`).FindAllString(startUp, -1)), 5)
	if lines := strings.Count(startUp, "\n"); lines > 25 {
		t.Errorf("start-up took %d lines:\n%s", lines, startUp)
	}
	assertContains(t, s.process.WaitForLog(lab.ReadyMessage), lab.KubeconfigPath)
	assertContains(t, startUp, "no systemd: using the cgroupfs driver", "not in the first network namespace")

	s.host.WriteFile(lab.DataDir+"/agent/pod-manifests/broken.yaml", "kind: [")
	assertContains(t, s.process.WaitForLog("broken.yaml"), "error: kubelet: ")
	s.host.Remove(lab.DataDir + "/agent/pod-manifests/broken.yaml")
}

func testLogsAndExec(t *testing.T, s defaultServer) {
	s.host.RunPod("talker", lab.PodCommand("sh", "-c", "echo hello from the pod; sleep 3600"))
	awaitKubectl(t, s.host, "logs talker", "hello from the pod")
	assertEqual(t, "exec output", s.host.Kubectl("exec", "talker", "--", "hostname"), "talker")
	assertEqual(t, "exec exit code", s.host.TryKubectl("exec", "talker", "--", "sh", "-c", "exit 7").Code, 7)
}

func testCoreDNS(t *testing.T, s defaultServer) {
	assertContains(t, s.host.Kubectl("get", "deploy,service", "-n", "kube-system", "-l", "k8s-app=kube-dns"),
		"deployment.apps/coredns", "service/kube-dns", "10.43.0.10")
	awaitLookUp(t, s.client, "outside.example.", "192.0.2.99")
	awaitLookUp(t, s.client, "server.", s.host.IP)
	awaitLookUp(t, s.client, "host.zone.example.", "192.0.2.77")
	awaitPage(t, s.client, "http://alias.example", "web-")
}

func testMasquerade(t *testing.T, s defaultServer) {
	assertMasqueraded(t, s.lab, s.host, s.client)
	peer := s.host.RunPod("peer")
	awaitPage(t, s.client, peer.URL(lab.ToolboxClientPath), s.client.IP())
}

func assertMasqueraded(t *testing.T, network *lab.Lab, host *lab.Host, from *lab.Pod) {
	t.Helper()
	network.Gateway.Serve(lab.GatewayIP+":8000", http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		fmt.Fprint(w, request.RemoteAddr)
	}))
	assertContains(t, awaitPage(t, from, "http://"+lab.GatewayIP+":8000"), host.IP+":")
}

func testTools(t *testing.T, s defaultServer) {
	for tool, command := range map[string][]string{
		"kubectl": {"get", "pods", "-A", "-o", "jsonpath={..image}"}, "crictl": {"images"}, "ctr": {"images", "ls"},
	} {
		s.host.Run("ln", "-s", "/usr/local/bin/knarr", "/tmp/"+tool)
		assertContains(t, s.host.Run(append([]string{"knarr", tool}, command...)...), "localhost/knarr/coredns")
		assertContains(t, s.host.Run(append([]string{"/tmp/" + tool}, command...)...), "localhost/knarr/coredns")
	}
}

func testSecondKnarr(t *testing.T, s defaultServer) {
	assertRefused(t, s.host.TryRun("knarr", "server"), "another knarr", "the data directory /var/lib/rancher")
	assertRefused(t, s.host.TryRun("knarr", "server", "--data-dir", "/tmp/other"), "another knarr", "this host")
	s.host.Kubectl("get", "--raw", "/readyz")
}
