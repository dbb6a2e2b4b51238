//go:build e2e

package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"knarr/internal/protocol/join"
	"knarr/test/lab"
)

const staysOut = "so this host stays out"

func testStaticFiles(t *testing.T, c guarded) {
	url := c.server.ServerURL() + "/static/open.txt"
	statusWith := func(from *lab.Network, url, header string) int {
		request := get(t, url)
		if header != "" {
			request.Header.Set("Authorization", header)
		}
		return statusOf(t, from, request)
	}
	password := func(secret string) string {
		request := get(t, url)
		request.SetBasicAuth("node", secret)
		return request.Header.Get("Authorization")
	}
	for name, test := range map[string]struct {
		header string
		want   int
	}{
		"nothing":          {"", http.StatusUnauthorized},
		"a wrong password": {password("wrong"), http.StatusUnauthorized},
		"a wrong token":    {"Bearer wrong", http.StatusUnauthorized},
		"a token for elsewhere": {"Bearer " + c.server.Kubectl("create", "token", "default", "--audience=elsewhere"),
			http.StatusUnauthorized},
		"a service account": {"Bearer " + c.server.Kubectl("create", "token", "default"), http.StatusOK},
		"a join token":      {password(c.server.AgentToken()), http.StatusOK},
	} {
		assertEqual(t, "from outside with "+name, statusWith(c.lab.Gateway, url, test.header), test.want)
	}
	assertEqual(t, "an absent file from outside", statusWith(c.lab.Gateway, url+".absent", ""), http.StatusUnauthorized)
	assertEqual(t, "from a node", statusWith(c.two.Network, url, ""), http.StatusOK)
	pod := c.server.RunPod("reader", lab.OnNode("server"))
	assertEqual(t, "from a pod", statusWith(c.server.NetworkOf(pod), url, ""), http.StatusOK)
	file, err := c.server.Client().RESTClient().Get().AbsPath("/static/open.txt").DoRaw(t.Context())
	assertEqual(t, "as the administrator", fmt.Sprint(string(file), err), "for the cluster<nil>")
}

// The server sees the router's address, so only the Job's token gets it the chart.
func testStaticChartBehindNAT(t *testing.T, server, hidden *lab.Host) {
	server.WriteFile(serverDir+"/static/charts/probe.tgz", string(packChart(t, "probe", "5.0.0")))
	assertEqual(t, "without credentials",
		statusOf(t, hidden.Network, get(t, server.ServerURL()+"/static/charts/probe.tgz")), http.StatusUnauthorized)
	server.Kubectl("cordon", "server")
	defer server.Kubectl("uncordon", "server")
	server.Kubectl("taint", "node", "hidden", "hidden-")
	defer server.Kubectl("taint", "node", "hidden", "hidden:NoSchedule")
	helmRelease{t, server, "static"}.chart("chart: https://%{KUBERNETES_API}%/static/charts/probe.tgz").
		awaitShown("version=5.0.0")
}

// clientsOfNode has a client of server's API for each client certificate that the node holds now.
func clientsOfNode(server, node *lab.Host) map[string]kubernetes.Interface {
	clients := map[string]kubernetes.Interface{}
	for _, name := range []join.Certificate{join.ClientKubelet, join.ClientKubeProxy, join.ClientController} {
		config, stem := server.RESTConfig(), lab.DataDir+"/agent/"+string(name)
		config.TLSClientConfig = rest.TLSClientConfig{Insecure: true, CertData: []byte(node.ReadFile(stem + ".crt")),
			KeyData: []byte(node.ReadFile(stem + ".key"))}
		clients[string(name)] = kubernetes.NewForConfigOrDie(config)
	}
	return clients
}

func assertRevoked(t *testing.T, clients map[string]kubernetes.Interface) {
	t.Helper()
	for name, client := range clients {
		if _, err := client.CoreV1().Services("").List(t.Context(), metav1.ListOptions{}); !apierrors.IsUnauthorized(err) {
			t.Errorf("%s is not refused: %v", name, err)
		}
	}
}

// deleteAndSeeCutOff deletes a Node, and checks that its watches end and its certificates are refused.
func deleteAndSeeCutOff(t *testing.T, server *lab.Host, name string, clients map[string]kubernetes.Interface) {
	t.Helper()
	watches := map[string]watch.Interface{}
	for certificate, client := range clients {
		// On an old etcd, a watch with no resource version fails by itself.
		listed, err := client.CoreV1().Services("").List(t.Context(), metav1.ListOptions{})
		if err != nil {
			t.Fatalf("%s: %v", certificate, err)
		}
		services, err := client.CoreV1().Services("").Watch(t.Context(),
			metav1.ListOptions{ResourceVersion: listed.ResourceVersion})
		if err != nil {
			t.Fatalf("%s: %v", certificate, err)
		}
		defer services.Stop()
		watches[certificate] = services
	}
	if err := server.Client().CoreV1().Nodes().Delete(t.Context(), name, metav1.DeleteOptions{}); err != nil {
		t.Fatal(err)
	}
	deleted, late := time.Now(), time.After(10*time.Second)
	for certificate, services := range watches {
		for open := true; open; {
			select {
			case _, open = <-services.ResultChan():
			case <-late:
				t.Fatalf("the watch of %s goes on", certificate)
			}
		}
	}
	t.Logf("the watches of %s ended %s after its deletion", name, time.Since(deleted))
	assertRevoked(t, clients)
}

// awaitStayingOut waits until the node child has said so this many times.
func awaitStayingOut(t *testing.T, process *lab.Process, times int) {
	t.Helper()
	lab.Eventually(t, "the host to stay out", func() error {
		if said := strings.Count(process.Log(), staysOut); said < times {
			return fmt.Errorf("it has said so %d times of %d", said, times)
		}
		return nil
	})
}

func testDeletedNode(t *testing.T, c guarded) {
	agent, clients, asTwo := c.running[2].For(t), clientsOfNode(c.server, c.two), nodeOn(t, c.two, "client-kubelet")
	assertOldCertificatesFail := func() {
		t.Helper()
		assertRevoked(t, clients)
		for _, path := range []string{join.SettingsPath, join.ConnectPath} {
			assertEqual(t, path, c.ask(t, 103, asTwo, route{method: "GET", path: path}), http.StatusUnauthorized)
		}
	}
	// Losing the record of its password is no deletion: the node's token gets it a new one.
	c.server.Kubectl("delete", "secret", "-n", "kube-system", "one.node-password.k3s")
	awaitKubectl(t, c.server, "get secret -n kube-system one.node-password.k3s")

	assertEqual(t, "running pods", c.two.Run("knarr", "crictl", "ps", "-q") != "", true)
	deleteAndSeeCutOff(t, c.server, "two", clients)
	assertOldCertificatesFail()
	assertEqual(t, "its address", statusOf(t, c.two.Network, get(t, c.server.ServerURL()+"/static/open.txt")),
		http.StatusUnauthorized)
	assertContains(t, agent.WaitForLog(staysOut), "the Node two was deleted", "restart knarr here with a valid token")
	agent.WaitForLog("pods; their volumes stay")
	assertEqual(t, "running pods", c.two.Run("knarr", "crictl", "ps", "-q"), "")
	assertRefused(t, c.two.TryRun("knarr", "status"), "the Node two was deleted", "with a valid token: restart knarr")

	// Its token is valid, but neither a new child nor a new plan is a start of knarr.
	c.two.Signal(childOf(t, c.two, "node").PID, syscall.SIGKILL)
	awaitStayingOut(t, agent, 2)
	c.two.Run("knarr", "certificate", "rotate")
	awaitStayingOut(t, agent, 3)
	assertEqual(t, "nodes", c.server.Kubectl("get", "nodes", "-o", "name"), "node/one\nnode/server")

	agent.Stop()
	assertRefused(t, c.two.TryRun("knarr", "agent", "--server", c.server.ServerURL(), "--token=wrong"), "the token is wrong")
	c.two.Join(c.server).WaitReady()
	for _, node := range []string{"one", "two"} {
		c.server.RunPod("again-on-"+node, lab.OnNode(node))
		awaitKubectl(t, c.server, "exec again-on-"+node+" -- hostname", "again-on-"+node)
	}
	assertOldCertificatesFail()
	assertLacks(t, c.running[1].Log(), staysOut)
}

func testOwnNodeDeleted(t *testing.T, c joined) {
	c.server.Kubectl("delete", "node", "server")
	c.running.server.WaitForLog(staysOut)
	c.server.Signal(childOf(t, c.server, "node").PID, syscall.SIGKILL)
	awaitStayingOut(t, c.running.server, 2)
	assertEqual(t, "nodes", c.server.Kubectl("get", "nodes", "-o", "name"), "node/agent")
	assertRefused(t, c.server.TryRun("knarr", "status"), "the Node server was deleted")
	c.running.server.Stop()
	c.server.StartServer("--cluster-domain=changed.test").WaitReady()
}

// testServerStaysOut removes b, which is running, from a cluster with an external datastore.
func testServerStaysOut(t *testing.T, a, b *server) {
	deleteAndSeeCutOff(t, a.Host, "b", clientsOfNode(a.Host, b.Host))
	b.process.WaitForLog("this server was removed from the cluster, " + staysOut)
	assertRefused(t, b.TryRun("knarr", "status"), "this server was removed from the cluster")
	b.process.WaitForLog("the other servers have removed this one")
	awaitCommand(t, b.Host, "ps -ef", []string{"knarr child node"}, "knarr child control")
	assertEqual(t, "the servers", a.Kubectl("get", "nodes", "-o", "name"), "node/a")
	assertRefused(t, a.TryKubectl("get", "configmap", "-n", "kube-system", "knarr-server-b"), "not found")
	b.process.Stop()
	b.start().ready()
	awaitStatus(t, b.Host, "2 of 2 Ready")
}
