//go:build e2e

package e2e

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"strings"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"knarr/test/lab"
)

// statusOf makes a request with no client certificate.
func statusOf(t *testing.T, from *lab.Network, request *http.Request) int {
	t.Helper()
	transport := &http.Transport{DialContext: from.Dial, TLSClientConfig: &tls.Config{InsecureSkipVerify: true},
		DisableKeepAlives: true}
	response, err := transport.RoundTrip(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	return response.StatusCode
}

func get(t *testing.T, url string) *http.Request {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
	if err != nil {
		t.Fatal(err)
	}
	return request
}

func testNoAnonymousAccess(t *testing.T, s defaultServer) {
	for path, want := range map[string]int{
		":6443/version": 401, ":6443/healthz": 401, ":6443/api/v1/pods": 401, ":6443/v1-knarr/config": 401,
		":10250/pods": 401, ":10250/metrics": 401, ":6443/ping": 200, ":6443/cacerts": 200,
	} {
		assertEqual(t, path, statusOf(t, s.lab.Gateway, get(t, "https://"+s.host.IP+path)), want)
	}
	for line := range strings.Lines(s.host.Run("ss", "-Hltn")) {
		address := strings.Fields(line)[3]
		if !strings.HasPrefix(address, "127.") && !strings.HasSuffix(address, ":6443") &&
			!strings.HasSuffix(address, ":10250") {
			t.Errorf("%s is open to the network", address)
		}
	}
}

func testIdentities(t *testing.T, s defaultServer) {
	for kubeconfig, user := range map[string]string{
		"server/cred/admin": "system:admin", "server/cred/supervisor": "system:knarr-supervisor",
		"server/cred/controller": "system:kube-controller-manager", "server/cred/scheduler": "system:kube-scheduler",
		"agent/kubelet": "system:node:server", "agent/kubeproxy": "system:kube-proxy",
		"agent/k3scontroller": "knarr:node-controllers",
	} {
		assertContains(t, s.host.Kubectl("--kubeconfig", lab.DataDir+"/"+kubeconfig+".kubeconfig", "auth", "whoami"), user)
	}
	assertContains(t, s.host.Kubectl("get", "configmap", "-n", "kube-system", "extension-apiserver-authentication",
		"-o", "yaml"),
		"requestheader-client-ca-file", "system:auth-proxy")
}

func testNodeRestriction(t *testing.T, s defaultServer) {
	s.host.Kubectl("create", "secret", "generic", "unrelated")
	other := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "other"}}
	if _, err := s.host.Client().CoreV1().Nodes().Create(t.Context(), other, metav1.CreateOptions{}); err != nil {
		t.Fatal(err)
	}
	defer s.host.Kubectl("delete", "node", "other")
	for _, identity := range []string{"kubelet", "k3scontroller"} {
		as := "--kubeconfig=" + lab.DataDir + "/agent/" + identity + ".kubeconfig"
		assertRefused(t, s.host.TryKubectl(as, "get", "secret", "unrelated"), "Forbidden")
		assertRefused(t, s.host.TryKubectl(as, "label", "node", "other", "a=b"), "Forbidden")
		assertRefused(t, s.host.TryKubectl(as, "label", "node", "server", "node-restriction.kubernetes.io/a=b"),
			"not allowed to modify labels")
	}
}

func testPrivateState(t *testing.T, s defaultServer) {
	loose := s.host.Run("find", lab.DataDir+"/server", lab.DataDir+"/agent", "/etc/rancher/knarr", "-type", "f",
		"-perm", "/077",
		"(", "-name", "*.key", "-o", "-name", "*token", "-o", "-name", "*.kubeconfig", "-o", "-name", "state.db*",
		"-o", "-name", "knarr.yaml", ")")
	assertEqual(t, "secrets that others may read", loose, "")
	for _, path := range []string{"/run/knarr/private/kine.sock", database} {
		s.host.Run("stat", path)
		assertRefused(t, s.host.TryRun("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", "stat", path),
			"Permission denied")
	}
	assertLacks(t, s.process.Log(), secretOf(s.host, "token"), secretOf(s.host, "agent-token"))
}

// secretOf returns the part of a server's token file that must stay private.
func secretOf(host *lab.Host, file string) string {
	token := strings.TrimSpace(host.ReadFile(lab.DataDir + "/server/" + file))
	return token[strings.LastIndex(token, ":")+1:]
}

// testKubeletVerified gives the kubelet a certificate from the wrong CA.
func testKubeletVerified(t *testing.T, s defaultServer) {
	const serving = lab.DataDir + "/agent/serving-kubelet"
	const kubeletHealth = "get --raw /api/v1/nodes/server/proxy/healthz"
	install := func(cert, key string) {
		s.host.WriteFile(serving+".key", key)
		s.host.WriteFile(serving+".crt", cert)
	}
	cert, key := s.host.ReadFile(serving+".crt"), s.host.ReadFile(serving+".key")
	install(s.host.ReadFile(tlsDir+"/client-auth-proxy.crt"), s.host.ReadFile(tlsDir+"/client-auth-proxy.key"))
	lab.Eventually(t, "the apiserver to distrust the kubelet", func() error {
		return missing(s.host.TryKubectl("exec", "client", "--", "true").Output(), "x509")
	})
	install(cert, key)
	awaitKubectl(t, s.host, "exec client -- hostname", "client")
	awaitKubectl(t, s.host, kubeletHealth, "ok")
}

// testDurability counts syncs of the log: one client's writes cannot share one.
func testDurability(t *testing.T, s defaultServer) {
	const writes = 100
	pid := s.host.Run("pgrep", "-f", "^knarr child control-plane")
	trace := s.host.Start("strace", "-f", "-y", "-e", "trace=fsync,fdatasync", "-p", pid)
	trace.WaitForLog("attached")
	configMaps := s.host.Client().CoreV1().ConfigMaps("default")
	for i := range writes {
		object := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("durable-", i)}}
		if _, err := configMaps.Create(t.Context(), object, metav1.CreateOptions{}); err != nil {
			t.Fatal(err)
		}
	}
	trace.Signal(syscall.SIGINT)
	trace.Wait()
	if syncs := strings.Count(trace.Log(), "state.db-wal>"); syncs < writes {
		t.Errorf("%d writes were acknowledged after %d syncs", writes, syncs)
	}
}
