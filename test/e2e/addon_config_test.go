//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"

	k3sv1 "knarr/pkg/apis/k3s/v1"
	"knarr/test/lab"
)

func testAddonConfig(t *testing.T, d deployer) {
	// The apiserver counts a kind's objects once it has built anything for the kind.
	const isAwake = `apiserver_resource_objects{group="knarr.io",resource="addonconfigs"`
	d.waitFor("coredns")
	assertLacks(t, d.Kubectl("get", "--raw", "/metrics"), isAwake)
	// Each part sets its own Addons' AddonConfigs, so they do not disturb each other.
	runTogether(t, deployerOn(d.Host), []subtest[deployer]{
		{"example", testConfigExample},
		{"secrets", testConfigSecrets},
		{"team", testConfigTeam},
		{"chart", testConfigChart},
		{"data", testConfigKeepsData},
	}...)
	runAll(t, deployerOn(d.Host), subtest[deployer]{"default", testDefaultConfig})
	awaitKubectl(t, d.Host, "get --raw /metrics", isAwake)
}

func addonConfigYAML(name, spec string) string {
	return fmt.Sprintf("apiVersion: knarr.io/v1\nkind: AddonConfig\nmetadata: {name: %s}\nspec: {%s}\n", name, spec)
}

func (d deployer) applyConfig(name, spec string) {
	d.t.Helper()
	helmRelease{d.t, d.Host, name}.apply(addonConfigYAML(name, spec))
}

func configExample(t *testing.T, name string) string {
	t.Helper()
	content, err := os.ReadFile(examplesSource + "/addon-config/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

func (d deployer) waitFor(addons ...string) {
	d.t.Helper()
	d.Run(append([]string{"knarr", "addon", "wait", "--timeout", "90s"}, addons...)...)
}

func testConfigExample(t *testing.T, d deployer) {
	const image = "registry.example/library/busybox:1.37"
	d.WriteFile(lab.ImagesDir+"/mirrored.tar", lab.ImageArchive(t, image))
	lab.AwaitOutput(t, d.Host, "knarr ctr images ls -q", image)
	site := configExample(t, "site.yaml")
	d.WriteManifest("site.yaml", site)
	d.WriteManifest("shop.yaml", configExample(t, "shop.yaml"))
	assertContains(t, d.addonCommand("check", manifestPath("shop.yaml")).Output(), "ok, objects: 2")
	d.waitFor("shop")
	page := func(text string) {
		t.Helper()
		lab.AwaitOutput(t, d.Host, "knarr kubectl exec -n shop deployment/shop -- wget -qO- http://127.0.0.1:8080", text)
	}
	page("Welcome to the shop in Oslo")
	const fields = "jsonpath={.metadata.generation} {.spec.replicas} {.spec.template.spec}"
	assertContains(t, d.Kubectl("get", "deployment", "-n", "shop", "shop", "-o", fields),
		"1 1 {", image, `"kubernetes.io/os":"linux"`, `"key":"edge"`, "${TMPDIR:-/tmp}")

	site = strings.Replace(site, "SITE: Oslo", "SITE: 'Bergen: west'\n    REPLICAS: '2'", 1)
	d.WriteFile("/tmp/proposed/site.yaml", site)
	assertContains(t, d.addonCommand("diff", "/tmp/proposed/site.yaml").Output(), "site: update AddonConfig shop",
		"shop: update ConfigMap shop/shop", "in Bergen: west", "+  replicas: 2", "+        knarr.io/inputs-checksum")
	d.WriteManifest("site.yaml", site)
	d.waitFor("shop")
	assertContains(t, d.Kubectl("get", "deployment", "-n", "shop", "shop", "-o", fields), "2 2 {")
	page("Welcome to the shop in Bergen: west")
	assertContains(t, d.addonCommand("diff", manifestPath("shop.yaml")).Output(), "no changes")

	d.Kubectl("patch", "configmap", "-n", "shop", "shop", "-p", `{"data": {"index.html": "Closed"}}`)
	page("Closed")
	d.awaitEvents("shop", "CreatedNamespace", "RestartedWorkload")
	assertEqual(t, "the AddonConfigs", d.await("shop", k3sv1.StateDrifted).Status.Adaptation.Configs, "shop")
}

func testConfigSecrets(t *testing.T, d deployer) {
	const name = "with-secret"
	setPassword := func(password string) {
		helmRelease{t, d.Host, name}.apply("{apiVersion: v1, kind: Secret, metadata: {name: variables}, " +
			"stringData: {PASSWORD: '" + password + "'}}")
	}
	d.applyConfig(name, "variablesFrom: [{kind: Secret, namespace: default, name: variables, optional: true}]")
	d.WriteManifest(name+".yaml", configMapYAML(name, "${knarr.PASSWORD}"))
	d.await(name, k3sv1.StateWaiting, name+".yaml:1", "the variable PASSWORD has no value")
	d.assertNoConfigMap(name)
	setPassword("hunter-one")
	d.awaitValue(name, "hunter-one")
	setPassword("hunter: two")
	d.waitFor(name)
	applied, err := d.configMap(name)
	if err != nil || applied.Data["value"] != "hunter: two" {
		t.Errorf("after the wait, got %v, %v", applied.Data, err)
	}
	// The record has lost its padding, of which base64 complains after decoding it.
	record := d.TryRun("sh", "-c", "echo "+applied.Annotations["objectset.rio.cattle.io/applied"]+"== | base64 -d | zcat")
	assertContains(t, record.Output(), `"value":"(hidden)"`)

	// The API quotes the value when it refuses this Service.
	refused := documents(configMapYAML(name, "public"),
		"{apiVersion: v1, kind: Service, metadata: {name: refused}, spec: {type: '${knarr.PASSWORD}'}}\n")
	d.WriteFile("/tmp/proposed/"+name+".yaml", refused)
	shown := d.addonCommand("diff", "/tmp/proposed/"+name+".yaml").Output()
	assertContains(t, shown, "-  value: (hidden)", `Unsupported value: "(hidden)"`)
	d.WriteManifest(name+".yaml", refused)
	d.await(name, k3sv1.StateFailed, `Unsupported value: "(hidden)"`)
	d.awaitEvents(name, "ValidateManifestFailed")
	assertLacks(t, shown+d.Kubectl("get", "addons,events", "-n", "kube-system", "-o", "yaml"), "hunter")
	d.rewrite(name, configMapYAML(name, "public"))
}

func testConfigTeam(t *testing.T, d deployer) {
	const user = `User "system:serviceaccount:team-a:deployer" cannot `
	rules := configExample(t, "team.yaml")
	d.WriteManifest("team.yaml", rules)
	d.WriteManifest("team-a/app.yaml", configMapYAML("team-app", "x"))
	d.WriteManifest("team-a/wide.yaml", namespaceYAML("team-b"))
	d.WriteManifest("team-a/config.yaml", addonConfigYAML("team-a.held", "serviceAccount: {namespace: a, name: b}"))
	d.WriteManifest("team-a/chart.yaml", helmManifest("HelmChart", "team-chart", "chart: web"))
	assertEqual(t, "the account", d.await("team-a.app", k3sv1.StateReady).Status.Adaptation.ServiceAccount, "team-a/deployer")
	d.await("team-a.wide", k3sv1.StateFailed, user+`create resource "namespaces"`)
	d.await("team-a.config", k3sv1.StateFailed, user+`create resource "addonconfigs"`)
	d.WriteManifest("team-a/held.yaml", configMapYAML("team-held", "x"))
	d.await("team-a.held", k3sv1.StateWaiting, "the AddonConfig team-a.held at ")
	d.Remove(manifestPath("team-a/held.yaml"))
	d.await("team-a.chart", k3sv1.StateFailed, "cluster-admin, which the ServiceAccount team-a/deployer lacks")
	assertRefused(t, d.addonCommand("diff", manifestPath("team-a/wide.yaml")), user)
	d.Run("sh", "-c", "cd "+manifestPath("team-a")+" && rm app.yaml wide.yaml config.yaml chart.yaml")
	d.await("team-a.app", k3sv1.StateOrphaned)

	d.WriteManifest("team.yaml.skip", "")
	d.await("team", k3sv1.StateSkipped)
	d.Kubectl("delete", "-n", "team-a", "rolebinding/deployer")
	lab.AwaitOutput(t, d.Host,
		"knarr kubectl auth can-i delete cm -n team-a --as system:serviceaccount:team-a:deployer", "no")
	assertRefused(t, d.addonCommand("prune", "team-a.app"), user+"delete")
	d.Kubectl("delete", "addonconfig/team-a")
	d.WriteManifest("team-a/new.yaml", configMapYAML("team-new", "x"))
	d.await("team-a.new", k3sv1.StateWaiting, "its AddonConfig team-a has been deleted")
	d.assertNoConfigMap("team-new")

	d.Run("rm", manifestPath("team.yaml.skip"))
	d.await("team-a.new", k3sv1.StateReady)
	assertContains(t, d.addonCommand("prune", "team-a.app").Output(), "delete ConfigMap team-a/team-app")
}

func testConfigChart(t *testing.T, d deployer) {
	const settings = `variables: {ORIGIN: 'a: b'}, namespace: adapted, nodeSelector: {kubernetes.io/hostname: %s},
  tolerations: [{key: %s, operator: Exists}], registryRewrites: [{from: registry.test, to: localhost/knarr-test}],
  proxy: {httpsProxy: 'http://127.0.0.1:9'}`
	node := d.Kubectl("get", "nodes", "-o", "jsonpath={.items[0].metadata.name}")
	release := helmRelease{t, d.Host, "adapted"}
	for _, taint := range []string{"first", "second"} {
		d.applyConfig("adapted", fmt.Sprintf(settings, node, taint))
		d.WriteManifest("adapted.yaml", helmManifest("HelmChart", "adapted", chartContent(t, "probe"),
			`valuesContent: "image: registry.test/toolbox:1\nshow:\n  origin: ${knarr.ORIGIN}"`))
		d.waitFor("adapted")
		wanted := []string{`"kubernetes.io/hostname":"` + node, `"key":"` + taint,
			`"name":"https_proxy","value":"http://127.0.0.1:9"`, ".cluster.local,10.42.0.0/16,10.43.0.0/16"}
		assertContains(t, release.getJob("{.spec.template.spec}"), wanted...)
		assertContains(t, d.Kubectl("get", "deployment", "-n", "adapted", "adapted", "-o", "jsonpath={.spec.template.spec}"),
			append(wanted, lab.ToolboxImage, `"value":"a: b"`)...)
	}
	assertContains(t, d.addonCommand("diff", manifestPath("adapted.yaml")).Output(), "no changes")
}

func testConfigKeepsData(t *testing.T, d deployer) {
	d.rewrite("with-data", "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: with-data}, "+
		"spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}}")
	d.applyConfig("with-data", "namespace: moved")
	d.await("with-data", k3sv1.StateWaiting, "PersistentVolumeClaim default/with-data holds data, which cannot move")
	d.Kubectl("annotate", "pvc", "with-data", "knarr.io/prune=false")
	d.await("with-data", k3sv1.StateReady)
	assertEqual(t, "the claims' namespaces", d.Kubectl("get", "pvc", "-A", "--field-selector=metadata.name=with-data",
		"-o", "jsonpath={.items[*].metadata.namespace}"), "default moved")
}

// testDefaultConfig ends with no default, which would reach the Addons of later tests.
func testDefaultConfig(t *testing.T, d deployer) {
	const script = "echo ${HOME} $(SITE) "
	d.rewrite("script", configMapYAML("script", script+"${knarr.SITE}"))
	d.awaitValue("script", script+"${knarr.SITE}")
	d.applyConfig("default", "variables: {SITE: Oslo}")
	d.applyConfig("coredns", "tolerations: [{key: edge, operator: Exists}]")
	d.awaitValue("script", script+"Oslo")
	d.waitFor("coredns")
	assertContains(t, d.Kubectl("get", "pods", "-n", "kube-system", "-l", "k8s-app=kube-dns", "-o", "yaml"), "key: edge")

	d.Kubectl("delete", "addonconfig", "default")
	d.await("script", k3sv1.StateWaiting, "`knarr kubectl delete configmap -n kube-system addonconfig-default`")
	d.awaitValue("script", script+"Oslo")
	d.Kubectl("delete", "configmap", "-n", "kube-system", "addonconfig-default")
	d.awaitValue("script", script+"${knarr.SITE}")
}
