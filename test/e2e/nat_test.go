//go:build e2e

package e2e

import (
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"knarr/test/lab"
)

// office is a cluster whose agent is behind NAT, and whose hosts reach the
// internet only through a proxy.
type office struct {
	server, hidden *lab.Host
	proxy          *webProxy
	pod            *lab.Pod
}

func TestNodeBehindNATAndProxy(t *testing.T) {
	t.Parallel()
	network := lab.New(t)
	proxy := startWebProxy(t, network.Gateway)
	server := network.Host("server", proxy.environment())
	hidden, _ := network.HostBehindNAT("hidden", proxy.environment())
	proxy.trustOn(server, hidden)
	server.StartServer().WaitReady()
	hidden.StartAgent("--server", server.ServerURL(), "--token", server.AgentToken(),
		"--node-taint=hidden:NoSchedule").WaitReady()
	pod := server.RunPod("web", lab.OnNode("hidden"))
	assertRefused(t, server.TryRun("curl", "-sSk", "--noproxy", "*", "--max-time", "1", "https://"+hidden.IP+":10250"))

	runTogether(t, func(t *testing.T) office {
		return office{server.For(t), hidden.For(t), proxy, pod.For(t)}
	}, []subtest[office]{
		{"logs, exec, port-forward and proxy", testStreamsThroughTunnel},
		{"kubectl top", func(t *testing.T, o office) {
			awaitKubectl(t, o.server, "top node hidden", "hidden ")
			awaitKubectl(t, o.server, "top pod web", "web ")
		}},
		{"a webhook and an aggregated API", testExtensionsThroughTunnel},
		{"images come through the proxy", testImageThroughProxy},
		{"charts come through the proxy", testChartThroughProxy},
	}...)
	t.Run("a Job behind NAT gets a static chart", func(t *testing.T) {
		testStaticChartBehindNAT(t, server.For(t), hidden.For(t))
	})
	t.Run("another node behind another NAT has the same address", func(t *testing.T) {
		twin, _ := network.HostBehindNAT("twin")
		assertEqual(t, "the address", twin.IP, hidden.IP)
		twin.Join(server).WaitReady()
		server.RunPod("other", lab.OnNode("twin"))
		awaitKubectl(t, server, "exec other -- hostname", "other")
		awaitKubectl(t, server, "exec web -- hostname", "web")
	})
	for _, host := range proxy.hostsAsked() {
		assertContains(t, host, outsideHost)
	}
}

func testStreamsThroughTunnel(t *testing.T, o office) {
	awaitKubectl(t, o.server, "logs web", "web serves")
	assertEqual(t, "exec", o.server.Kubectl("exec", "web", "--", "hostname"), "web")
	const size = 20 << 20
	counted := o.server.Run("sh", "-c", fmt.Sprintf("head -c %d /dev/zero | knarr kubectl exec -i web -- cat | wc -c", size))
	assertEqual(t, "bytes there and back", counted, fmt.Sprint(size))
	awaitKubectl(t, o.server, "get --raw /api/v1/namespaces/default/pods/web:8080/proxy/", "web")
	for _, node := range []string{"server", "hidden"} {
		awaitKubectl(t, o.server, "get --raw /api/v1/nodes/"+node+"/proxy/healthz", "ok")
	}

	o.server.Start("knarr", "kubectl", "port-forward", "web", "9000:8080").WaitForLog("Forwarding from")
	page, err := o.server.Get("http://127.0.0.1:9000/")
	if err != nil {
		t.Fatal(err)
	}
	assertContains(t, page, "web")
}

const extensions = `apiVersion: v1
kind: Service
metadata: {name: extension}
spec: {selector: {app: extension}, ports: [{port: 443, targetPort: 8443}]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: extension}
webhooks:
- name: deny.example.test
  admissionReviewVersions: [v1]
  sideEffects: None
  clientConfig: {caBundle: %[1]s, service: {namespace: default, name: extension, path: /deny}}
  rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [resourcequotas]}]
---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {name: v1.example.test}
spec: {group: example.test, version: v1, groupPriorityMinimum: 1, versionPriority: 1, caBundle: %[1]s, service: {namespace: default, name: extension}}
`

// The toolbox speaks no TLS, so its pod relays to a server on the hidden host.
func testExtensionsThroughTunnel(t *testing.T, o office) {
	mux := http.NewServeMux()
	mux.HandleFunc("/deny", func(w http.ResponseWriter, request *http.Request) {
		var review admissionv1.AdmissionReview
		if json.NewDecoder(request.Body).Decode(&review) == nil {
			review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID,
				Result: &metav1.Status{Message: "the hidden webhook says no"}}
			_ = json.NewEncoder(w).Encode(review)
		}
	})
	mux.HandleFunc("/apis/example.test/v1", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, `{"kind":"APIResourceList","apiVersion":"v1","groupVersion":"example.test/v1",`+
			`"resources":[{"name":"callers","kind":"Caller"}]}`)
	})
	mux.HandleFunc("/apis/example.test/v1/callers", func(w http.ResponseWriter, request *http.Request) {
		fmt.Fprint(w, "hello ", request.Header.Get("X-Remote-User"))
	})
	identity := newSelfSigned(t, time.Now(), "extension.default.svc")
	identity.serve(o.hidden.Network, ":9443", mux, tls.NoClientCert)
	o.server.RunPod("extension", lab.OnNode("hidden"), lab.Label("app", "extension"),
		lab.PodCommand("nc", "-ll", "-p", "8443", "-e", "nc", o.hidden.IP, "9443"))
	o.server.WriteManifest("extensions.yaml",
		fmt.Sprintf(extensions, base64.StdEncoding.EncodeToString([]byte(identity.cert))))

	awaitKubectl(t, o.server, "get --raw /apis/example.test/v1/callers", "hello system:admin")
	lab.Eventually(t, "the webhook to deny", func() error {
		return missing(o.server.TryKubectl("create", "quota", "denied", "--dry-run=server").Output(),
			"the hidden webhook says no")
	})
}

func testImageThroughProxy(t *testing.T, o office) {
	const image = outsideHost + "/team/app:1"
	o.proxy.offerImage(t, "team/app", "1", lab.ImageArchive(t, image))
	pod := o.server.RunPod("pulled", lab.OnNode("hidden"), func(pod *corev1.Pod) {
		pod.Spec.Containers[0].Image, pod.Spec.Containers[0].ImagePullPolicy = image, corev1.PullAlways
	})
	assertEqual(t, "the image", pod.Exec("cat", "/image-name"), image)
}

func testChartThroughProxy(t *testing.T, o office) {
	o.proxy.offer("/probe.tgz", "application/gzip", packChart(t, "probe", "4.0.0"))
	helmRelease{t, o.server, "proxied"}.chart("chart: https://"+outsideHost+"/probe.tgz",
		fmt.Sprintf("repoCA: %q", o.proxy.outside.cert)).awaitShown("version=4.0.0")
}
