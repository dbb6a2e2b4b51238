//go:build e2e

package e2e

import (
	"fmt"
	"testing"

	release "helm.sh/helm/v4/pkg/release/v1"
	"helm.sh/helm/v4/pkg/storage/driver"

	"knarr/test/lab"
)

const withChartLogin = "authSecret: {name: login}"

func (s chartServers) storeCredentials(r helmRelease) {
	r.apply(fmt.Sprintf(`apiVersion: v1
kind: List
items:
- {apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {username: %[1]s, password: %[2]s}}
- {apiVersion: v1, kind: Secret, metadata: {name: client}, stringData: {tls.crt: %[3]q, tls.key: %[4]q}}
- {apiVersion: v1, kind: ConfigMap, metadata: {name: ca}, data: {ca.crt: %[3]q}}
`, chartUser, chartPassword, s.cert, s.key))
	r.host.Kubectl("create", "secret", "docker-registry", "registry",
		"--docker-server", chartRegistry, "--docker-username", chartUser, "--docker-password", chartPassword)
}

func (s chartServers) testRepository(t *testing.T, r helmRelease) {
	const repo = "repo: " + chartRepository
	ca := fmt.Sprintf("repoCA: %q", s.cert)
	r.chart(repo, "chart: probe", withChartLogin).awaitProblem("unknown authority")
	r.chart(repo, "chart: probe", withChartLogin, ca).awaitReady().awaitShown("version=1.1.0")
	assertContains(t, r.helm("list", "--filter", r.name), "probe-1.1.0", "deployed")
	r.chart(repo, "chart: probe", withChartLogin, "repoCAConfigMap: {name: ca}", "version: 2.0.0-rc.1").
		awaitShown("version=2.0.0-rc.1")

	// This chart's archive is on another server, which gets the password only on request.
	r.chart(repo, "chart: elsewhere", withChartLogin, ca).awaitProblem(chartMirror, "401")
	r.chart(repo, "chart: elsewhere", withChartLogin, ca, "authPassCredentials: true").awaitShown("version=1.0.0")
}

func (s chartServers) testURL(_ *testing.T, r helmRelease) {
	r.chart("chart: "+chartRepository+"/probe-1.0.0.tgz", withChartLogin, "insecureSkipTLSVerify: true").
		awaitShown("version=1.0.0")
	r.chart("chart: "+chartMutualTLS+"/probe-1.1.0.tgz", "authSecret: {name: client}",
		fmt.Sprintf("repoCA: %q", s.cert)).awaitShown("version=1.1.0")

	r.host.WriteFile(lab.DataDir+"/server/static/charts/probe.tgz", string(packChart(r.t, "probe", "3.0.0")))
	const static = "chart: https://%{KUBERNETES_API}%/static/charts/probe.tgz"
	r.chart(static).awaitShown("version=3.0.0").awaitReady()
	// chartContent wins over chart.
	r.probe(static).awaitShown("version=1.0.0").awaitReady()
}

func testHelmRegistry(_ *testing.T, r helmRelease) {
	const chart = "chart: oci://" + chartRegistry + "/charts/probe"
	r.chart(chart, "plainHTTP: true").awaitProblem("credential")
	r.chart(chart, "plainHTTP: true", "dockerRegistrySecret: {name: registry}").awaitShown("version=1.1.0").awaitReady()
	r.chart("chart: oci://"+lab.GatewayIP+":8443/charts/probe", "version: 1.0.0", withChartLogin,
		"repoCAConfigMap: {name: ca}").awaitShown("version=1.0.0")
}

// The stored release is made to look like one from a much older cluster.
func testHelmRemovedAPIs(t *testing.T, r helmRelease) {
	r.probe().awaitReady()
	store := driver.NewSecrets(r.host.Client().CoreV1().Secrets("default"))
	key := "sh.helm.release.v1." + r.name + ".v1"
	stored, err := store.Get(key)
	old, ok := stored.(*release.Release)
	if err != nil || !ok {
		t.Fatalf("read the release: %T, %v", stored, err)
	}
	old.Manifest += "\n---\n{apiVersion: policy/v1beta1, kind: PodSecurityPolicy, metadata: {name: removed}}" +
		"\n---\n{apiVersion: policy/v1beta1, kind: PodDisruptionBudget, metadata: {name: removed}}" +
		"\n---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: bystander}}\n"
	r.host.Kubectl("create", "configmap", "bystander")
	if err := store.Update(key, old); err != nil {
		t.Fatal(err)
	}
	r.host.Kubectl("create", "poddisruptionbudget", r.name, "--selector=app=none", "--min-available=1")
	r.host.Kubectl("label", "pdb", r.name, "app.kubernetes.io/managed-by=Helm")
	r.host.Kubectl("annotate", "pdb", r.name, "meta.helm.sh/release-name="+r.name, "meta.helm.sh/release-namespace=default")

	r.probe("set: {show.origin: upgraded}").awaitShown(`origin="upgraded"`).awaitReady()
	assertRefused(t, r.host.TryKubectl("get", "pdb", r.name), "not found")
	// The record lists it, but it never was the release's.
	r.host.Kubectl("get", "configmap", "bystander")
}
