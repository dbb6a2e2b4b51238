//go:build e2e

package e2e

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"testing"
	"time"

	"knarr/test/lab"
)

// Hosts of a lab share one clock, so a stand-in server lives in the future.
func TestClockSkewIsNamed(t *testing.T) {
	t.Parallel()
	network, future := lab.New(t), time.Now().Add(48*time.Hour)
	identity := newSelfSigned(t, future, "kubernetes.default.svc")
	identity.serve(network.Gateway, lab.GatewayIP+":6443", http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Date", future.UTC().Format(http.TimeFormat))
		fmt.Fprint(w, identity.cert)
	}), tls.NoClientCert)
	agent := network.Host("agent").StartAgent("--server=https://"+lab.GatewayIP+":6443", "--token=secret")
	assertContains(t, agent.WaitForLog("clock skew: this host's clock differs"), "48h")
	assertContains(t, agent.WaitForLog("clock skew: this host's time is"), "set the clock")
}

func TestRoomForAnExternalCloudController(t *testing.T) {
	t.Parallel()
	server := lab.New(t).Host("server")
	server.StartServer("--disable-cloud-controller", "--kubelet-arg=cloud-provider=external",
		"--disable=coredns").WaitReady()
	const state = "get node server -o jsonpath=[{..providerID}]{..taints[*].key}"
	awaitKubectl(t, server, state, "[]node.cloudprovider.kubernetes.io/uninitialized")

	// What the external controller sets stays.
	server.Kubectl("patch", "node", "server", "-p", `{"spec":{"providerID":"acme://42","taints":null}}`)
	server.Kubectl("patch", "node", "server", "--subresource=status", "--type=merge", "-p",
		`{"status":{"addresses":[{"type":"InternalIP","address":"`+server.IP+`"},`+
			`{"type":"ExternalIP","address":"203.0.113.9"}]}}`)
	assertEqual(t, "exec", server.RunPod("web").Exec("hostname"), "web")
	assertContains(t, server.Kubectl("get", "node", "server", "-o", "yaml"), "acme://42", "203.0.113.9")
}
