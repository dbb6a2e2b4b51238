//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"testing"

	certutil "k8s.io/client-go/util/cert"
	"sigs.k8s.io/gateway-api/pkg/consts"

	"knarr/test/lab"
)

const (
	gatewayCRD        = "gateways.gateway.networking.k8s.io"
	gatewayCRDVersion = "get crd " + gatewayCRD +
		` -o jsonpath={.metadata.annotations.gateway\.networking\.k8s\.io/bundle-version}`
	siteCertificate = "/tmp/site.crt"
)

const tlsIngress = `apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: site}
spec:
  ingressClassName: traefik
  tls: [{hosts: [ingress.test], secretName: site}]
  rules:
    - host: ingress.test
      http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: site, port: {number: 80}}}}]}
`

const gatewayWithRoute = `apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: site}
spec:
  gatewayClassName: traefik
  listeners:
    - {name: http, protocol: HTTP, port: 80}
    - {name: https, protocol: HTTPS, port: 443, tls: {certificateRefs: [{name: site}]}}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: site}
spec:
  parentRefs: [{name: site}]
  hostnames: [gateway.test]
  rules: [{backendRefs: [{name: site, port: 80}]}]
`

func traefikProgram(t *testing.T) lab.HostOption {
	program := os.Getenv("KNARR_TEST_SERVICES") + "/traefik/bin/traefik"
	if _, err := os.Stat(program); err != nil {
		t.Skipf("install micromamba, which fetches Traefik from conda-forge, or copy that program here: %v", err)
	}
	return lab.Programs(program)
}

// testRealTraefik has the stand-in chart run the traefik program.
func testRealTraefik(t *testing.T, server, outsider *lab.Host) {
	server.RunPod("site", lab.Label("app", "site"))
	server.Kubectl("expose", "pod", "site", "--port=80", "--target-port="+lab.ToolboxPort)
	certificate, key, err := certutil.GenerateSelfSignedCertKey("ingress.test", nil, []string{"gateway.test"})
	if err != nil {
		t.Fatal(err)
	}
	server.WriteFile("/tmp/site.key", string(key))
	server.WriteFile(siteCertificate, string(certificate))
	outsider.WriteFile(siteCertificate, string(certificate))
	server.Kubectl("create", "secret", "tls", "site", "--cert="+siteCertificate, "--key=/tmp/site.key")
	curl := func(scheme, name, port string) string {
		return fmt.Sprintf("curl -fsS -m 3 --cacert %s --resolve %s:%s:%s %s://%[2]s/",
			siteCertificate, name, port, server.IP, scheme)
	}

	server.Kubectl("patch", "crd", "middlewares.traefik.io", "--type=merge", "-p", `{"spec":{"names":{"shortNames":["old"]}}}`)
	server.WriteManifest("config.yaml", traefikConfig("program: "+server.Run("sh", "-c", "command -v traefik")))
	server.WriteManifest("site.yaml", tlsIngress)
	t.Run("an Ingress with TLS", func(t *testing.T) {
		lab.AwaitOutput(t, outsider.For(t), curl("https", "ingress.test", "443"), "site")
	})
	t.Run("an upgrade brings the chart's CRDs", func(t *testing.T) {
		awaitKubectl(t, server.For(t), "get crd middlewares.traefik.io -o jsonpath={.spec.names.shortNames}", "mw")
		assertContains(t, server.For(t).Kubectl("get", "middlewares"), "strip")
	})
	t.Run("an HTTPRoute", func(t *testing.T) {
		server, outsider := server.For(t), outsider.For(t)
		assertLacks(t, server.Kubectl("get", "crd"), "gateway")
		server.WriteManifest("gateway.yaml", gatewayWithRoute)
		lab.AwaitOutput(t, outsider, curl("http", "gateway.test", "80"), "site")
		lab.AwaitOutput(t, outsider, curl("https", "gateway.test", "443"), "site")
		lab.AwaitOutput(t, outsider, curl("https", "ingress.test", "443"), "site")
		awaitKubectl(t, server, "get gateway site", server.IP, "True")
		server.Run("knarr", "addon", "wait", "--timeout=1m", "gateway", "traefik")
		assertEqual(t, "the CRDs' version", awaitKubectl(t, server, gatewayCRDVersion), consts.BundleVersion)
	})
}

// setGatewayCRDVersion makes the CRD look like that of another release of knarr.
func setGatewayCRDVersion(server *lab.Host, version string) {
	server.Kubectl("annotate", "--overwrite", "crd", gatewayCRD, consts.BundleVersionAnnotation+"="+version)
}

// applyOwnGatewayCRD applies over the packaged CRD, as the manual says, but changes only its version.
func applyOwnGatewayCRD(t *testing.T, server *lab.Host, version string) {
	assertSucceeded(t, server.RunCommand(lab.Command{
		Args: []string{"knarr", "kubectl", "apply", "--server-side", "--force-conflicts", "-f", "-"},
		Stdin: fmt.Sprintf("apiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\n"+
			"metadata: {name: %s, annotations: {%s: %s}}", gatewayCRD, consts.BundleVersionAnnotation, version),
	}))
}
