//go:build e2e

package e2e

import (
	"crypto/tls"
	"net/http"
	"strings"
	"testing"
	"time"
)

func testMetrics(t *testing.T, b batteries) {
	awaitCommand(t, b.server, "knarr kubectl top node", []string{"server ", "agent "}, "<unknown>")
	awaitKubectl(t, b.server, "top pod", "db-0", "busy-")
	awaitKubectl(t, b.server, "get deployment busy -o jsonpath={.status.readyReplicas}", "2")
	b.awaitEvent(t, "busy", "SuccessfulRescale", "cpu resource utilization")

	for _, version := range []string{"v1", "v1beta1"} {
		group := version + ".metrics.k8s.io"
		assertContains(t, b.server.Kubectl("get", "apiservice", group), "Local", "True")
		assertContains(t, b.server.Kubectl("get", "nodes."+group, "agent"), "CPU", "MEMORY", "WINDOW", "agent")
		for _, selector := range []string{"--selector=app=db", "--field-selector=metadata.name=db-0"} {
			assertEqual(t, selector, b.server.Kubectl("get", "pods."+group, selector, "-o", "jsonpath={.items[*].metadata.name}"), "db-0")
		}
	}
	assertContains(t, b.server.Kubectl("explain", "podmetrics.window"), "Duration")

	assertRefused(t, b.server.TryKubectl("top", "pod", "--as=viewer"), "Forbidden")
	b.server.Kubectl("create", "rolebinding", "viewer", "--clusterrole=view", "--user=viewer")
	awaitKubectl(t, b.server, "top pod --as=viewer", "db-0")
	assertRefused(t, b.server.TryKubectl("top", "pod", "-A", "--as=viewer"), "Forbidden")

	// A host that answers for a Node with a certificate of its own is not believed.
	newSelfSigned(t, time.Now(), b.outsider.IP).serve(b.outsider.Network, ":10250", http.NotFoundHandler(), tls.NoClientCert)
	b.apply(t, `{apiVersion: v1, kind: Node, metadata: {name: impostor}, spec: {unschedulable: true}, status: {addresses: [{type: InternalIP, address: `+b.outsider.IP+`}]}}`)
	awaitCommand(t, b.server, "knarr kubectl top node",
		[]string{"agent ", "the node impostor has no figures", "certificate signed by unknown authority"})
	b.server.Kubectl("delete", "node", "impostor")
}

// testAPIServiceBecomesLocal takes the step that an upgrade from a release with a metrics-server pod takes.
func testAPIServiceBecomesLocal(t *testing.T, b batteries) {
	const service = "service: {name: gone, namespace: default}, insecureSkipTLSVerify: true, "
	const manifest = `{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.moved.example},
  spec: {` + service + `group: moved.example, version: v1, groupPriorityMinimum: 1, versionPriority: 1}}`
	b.server.WriteManifest("moved.yaml", manifest)
	uid := awaitKubectl(t, b.server, "get apiservice v1.moved.example -o jsonpath={.metadata.uid}", "-")
	b.server.WriteManifest("moved.yaml", strings.Replace(manifest, service, "", 1))
	awaitCommand(t, b.server, "knarr kubectl get apiservice v1.moved.example -o yaml", []string{"reason: Local"}, uid)
	awaitCommand(t, b.server, "knarr kubectl api-resources", []string{"PodMetrics"}, "moved.example")
}
