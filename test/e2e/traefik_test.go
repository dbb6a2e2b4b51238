//go:build e2e

package e2e

import (
	"regexp"
	"testing"

	"sigs.k8s.io/gateway-api/pkg/consts"

	"knarr/test/lab"
)

const traefikFile = lab.ManifestsDir + "/traefik.yaml"

func ingressManifest(name, more string) string {
	return "{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: " + name + "}, " +
		"spec: {defaultBackend: {service: {name: web, port: {number: 80}}}, " + more + "}}\n"
}

func traefikConfig(values string) string {
	return "{apiVersion: helm.cattle.io/v1, kind: HelmChartConfig, metadata: {name: traefik, namespace: kube-system}, " +
		"spec: {values: {" + values + "}}}\n"
}

// traefikVersion reads the pinned version of the chart.
func traefikVersion(host *lab.Host) string {
	return regexp.MustCompile(`(?m)^  version: (.*)$`).FindStringSubmatch(host.ReadFile(traefikFile))[1]
}

func TestTraefikOffline(t *testing.T) {
	t.Parallel()
	network := lab.New(t)
	host, outsider := network.Host("server", traefikProgram(t)), network.Host("outsider", lab.NoKnarr())
	host.WriteManifest("other.yaml", ingressManifest("other", "ingressClassName: nginx"))
	arguments := []string{"--system-default-registry=registry.invalid:5000", "--disable=metrics-server"}
	process := host.StartServer(arguments...).WaitReady()
	host.Run("knarr", "addon", "wait", "--timeout=2m", "other", "coredns")
	assertLacks(t, host.Run("ls", lab.ManifestsDir), "traefik")

	host.WriteManifest("middleware.yaml", "{apiVersion: traefik.io/v1alpha1, kind: Middleware, metadata: {name: strip}}")
	process.WaitForLog("deploying Traefik: the Middleware strip needs it")
	const status = "get addon -n kube-system traefik -o jsonpath={.status.state}:{.status.message}"
	awaitKubectl(t, host, status, "server/static/charts/", "agent/images/")
	chart := "traefik-" + traefikVersion(host) + ".tgz"
	assertContains(t, host.Run("knarr", "addon", "list"), chart)

	host.WriteFile(lab.DataDir+"/server/static/charts/"+chart, string(packChart(t, "traefik", traefikVersion(host))))
	const image = "registry.invalid:5000/library/traefik:test"
	awaitKubectl(t, host, status, image, "put it in agent/images/ on server")
	assertEqual(t, "the images to bundle", host.Run("knarr", "images", "list"), image)
	host.WriteFile(lab.ImagesDir+"/traefik.tar", lab.ImageArchive(t, image))
	awaitKubectl(t, host, status, "Ready:")
	awaitAnswer(t, outsider, host.IP, "80", "/", "traefik-")
	awaitKubectl(t, host, "get middlewares", "strip")
	t.Run("the examples", func(t *testing.T) { testExamples(t, host.For(t), outsider.For(t)) })

	host.WriteManifest("config.yaml", traefikConfig("port: 81"))
	awaitAnswer(t, outsider, host.IP, "81", "/", "traefik-")

	t.Run("the traefik program", func(t *testing.T) { testRealTraefik(t, host.For(t), outsider.For(t)) })
	setGatewayCRDVersion(host, "v1.5.0")

	// It stays with nothing to need it, even if its file is lost.
	host.Remove(lab.ManifestsDir + "/middleware.yaml")
	host.Remove(lab.ManifestsDir + "/config.yaml")
	host.Remove(lab.ManifestsDir + "/site.yaml")
	host.Remove(lab.ManifestsDir + "/gateway.yaml")
	process.Stop()
	host.Remove(traefikFile)
	process = host.StartServer(arguments...).WaitReady()
	process.WaitForLog("deploying Traefik: the cluster has it already")
	awaitKubectl(t, host, status, "Ready:")
	awaitKubectl(t, host, gatewayCRDVersion, consts.BundleVersion)
	assertEqual(t, "the port that a Gateway chose",
		awaitKubectl(t, host, "get helmchart -n kube-system traefik -o jsonpath={.spec.values.ports.web.port}"), "80")

	applyOwnGatewayCRD(t, host, "v1.4.0")
	process.Stop()
	host.StartServer(append(arguments, "--disable=traefik")...).WaitReady()
	awaitCommand(t, host, "knarr kubectl get -n kube-system helmchart,deployment,service; ls "+lab.ManifestsDir,
		[]string{"kube-dns"}, "traefik")
	assertContains(t, host.Kubectl("get", "httproutes"), "site")
	assertEqual(t, "the version of the user's CRD", awaitKubectl(t, host, gatewayCRDVersion), "v1.4.0")
}

func TestTraefikComesWhenNeeded(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		manifest, flag string
		gatewayAPI     bool
	}{
		"a classless Ingress": {ingressManifest("web", "") + "---\n" + gatewayWithRoute, "--disable=gateway-api-crd", false},
		"a Gateway":           {gatewayWithRoute, "--debug=false", true},
		"a HelmChartConfig":   {traefikConfig("providers: {kubernetesGateway: {enabled: true}}"), "--debug=false", true},
		"the flag":            {"", "--enable=traefik,gateway-api-crd", true},
	} {
		t.Run(name, func(t *testing.T) {
			host := lab.New(t).Host("server")
			host.WriteManifest("need.yaml", c.manifest)
			host.StartServer(c.flag, "--disable=metrics-server,coredns").WaitReady()
			awaitKubectl(t, host, "get helmchart -n kube-system", "traefik")
			if c.gatewayAPI {
				awaitKubectl(t, host, gatewayCRDVersion, consts.BundleVersion)
			} else {
				assertLacks(t, host.Kubectl("get", "crd"), "gateway")
			}
		})
	}
}
