//go:build e2e

package e2e

import (
	"crypto/sha1"
	"crypto/sha256"
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	k3sv1 "knarr/pkg/apis/k3s/v1"
	"knarr/test/lab"
)

func TestAddons(t *testing.T) {
	t.Parallel()
	host := lab.New(t).Host("server")
	host.WriteFile("/root/audit.yaml", editsAuditPolicy)
	host.StartServer("--audit-policy-file=/root/audit.yaml").WaitReady()
	runTogether(t, deployerOn(host), []subtest[deployer]{
		{"k3s's spec, markers and events", testAddonMarkers},
		{"every file name works", testAddonNames},
		{"content decides", testAddonContent},
		{"order does not matter", testAddonOrder},
		{"depends-on", testAddonDependencies},
		{"each file fails alone", testAddonFailures},
		{"two files claim one object", testAddonConflict},
		{"skip", testAddonSkip},
		{"kustomize", testAddonKustomize},
		{"readiness names the cause", testAddonReadiness},
		{"immutable fields", testAddonImmutable},
		{"jobs", testAddonJobs},
		{"drift", testAddonDrift},
		{"random edits", testAddonRandomEdits},
		{"empty fields", testAddonEmptyFields},
		{"exports", testAddonExports},
		{"exported volumes", testAddonExportedVolumes},
		{"autoscalers", testAddonAutoscaled},
		{"mistakes name their cause", testAddonMistakes},
		{"pruning", testAddonPruning},
		{"emptied files", testAddonEmptiedFiles},
		{"owners of data", testAddonDataOwners},
		{"unfinished files prune nothing", testAddonUnfinishedFiles},
		{"orphans", testAddonOrphans},
		{"renames and moves", testAddonRenames},
		{"commands", testAddonCommands},
	}...)
}

func testAddonMarkers(t *testing.T, d deployer) {
	content := configMapYAML("marked", "1")
	d.WriteManifest("marked.yaml", content)
	addon := d.await("marked", k3sv1.StateReady)
	checksum := fmt.Sprintf("%x", sha256.Sum256([]byte(content)))
	assertEqual(t, "spec", addon.Spec, k3sv1.AddonSpec{Source: manifestPath("marked.yaml"), Checksum: checksum})
	assertEqual(t, "kinds", addon.Annotations["addon.k3s.cattle.io/gvks"], "/v1, Kind=ConfigMap")
	assertEqual(t, "servers", fmt.Sprint(addon.Status.Servers),
		fmt.Sprint([]k3sv1.ServerContent{{Name: "server", Checksum: checksum}}))
	assertEqual(t, "objects", fmt.Sprint(addon.Status.Objects), "[ConfigMap default/marked]")

	const prefix, owner = "objectset.rio.cattle.io/", "k3s.cattle.io/v1, Kind=Addon"
	object := d.awaitValue("marked", "1")
	assertEqual(t, "owner kind", object.Annotations[prefix+"owner-gvk"], owner)
	assertEqual(t, "owner name", object.Annotations[prefix+"owner-name"], "marked")
	assertEqual(t, "hash", object.Labels[prefix+"hash"], fmt.Sprintf("%x", sha1.Sum([]byte(owner+"markedkube-system"))))
	d.awaitEvents("marked", "ApplyingManifest", "AppliedManifest")
	d.Kubectl("wait", "-n", "kube-system", "addon/marked", "--for=condition=Ready", "--for=condition=Applied")
	assertContains(t, d.Kubectl("get", "addon", "-A"), "STATE", "APPLIED", "READY", "SOURCE", "MESSAGE", "marked.yaml")
}

func testAddonNames(t *testing.T, d deployer) {
	files := []string{"n.yaml", "n.yml", "n.a.yaml", "sub/n.yaml", "N.YAML", "My_App (1) é.yaml", "sub/deep/n.yaml"}
	for i, file := range files {
		d.WriteManifest(file, configMapYAML(fmt.Sprint("name-", i), file))
	}
	for _, dropping := range []string{".n.yaml", "n.yaml~", "#n.yaml#", "n.yaml.swp"} {
		d.WriteManifest(dropping, configMapYAML("dropping", "x"))
	}
	d.WriteManifest("n.json", `{"apiVersion": "v1", "kind": "List", "items": [`+
		`{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "name-json"}, "data": {"value": "x"}}]}`)
	d.WriteFile("/opt/linked/file.yaml", configMapYAML("name-link", "1"))
	d.Run("ln", "-s", "/opt/linked", manifestPath("linked"))
	d.Run("ln", "-s", "/nowhere", manifestPath("dangling.yaml"))

	owners := map[string]bool{}
	for i, file := range files {
		owners[d.awaitValue(fmt.Sprint("name-", i), file).Annotations["objectset.rio.cattle.io/owner-name"]] = true
	}
	assertEqual(t, "distinct Addons", len(owners), len(files))
	d.awaitValue("name-json", "x")
	d.awaitValue("name-link", "1")
	d.WriteFile("/opt/linked/file.yaml", configMapYAML("name-link", "2"))
	d.awaitValue("name-link", "2")
	d.assertNoConfigMap("dropping")
	d.Remove(manifestPath("dangling.yaml"))
}

func testAddonContent(_ *testing.T, d deployer) {
	for _, value := range []string{"1", "2"} {
		d.WriteFile("/var/lib/content.yaml", configMapYAML("content", value))
		d.Run("touch", "-d", "@0", "/var/lib/content.yaml")
		d.Run("cp", "-p", "/var/lib/content.yaml", manifestPath("content.yaml"))
		d.awaitValue("content", value)
	}
}

func testAddonOrder(_ *testing.T, d deployer) {
	resource := func(kind, namespace string) string {
		return fmt.Sprintf("apiVersion: example.test/v1\nkind: %s\nmetadata: {name: one, namespace: %s}\n", kind, namespace)
	}
	d.WriteManifest("backwards.yaml", documents(resource("Inner", "inner"), crdYAML("Inner", ""), namespaceYAML("inner")))
	d.await("backwards", k3sv1.StateReady)

	d.WriteManifest("early.yaml", documents(resource("Outer", "outer"), configMapYAML("beside-waiting", "x")))
	d.await("early", k3sv1.StateWaiting, "early.yaml:1", "kind Outer")
	d.awaitValue("beside-waiting", "x")
	d.WriteManifest("late-crd.yaml", crdYAML("Outer", ""))
	d.await("early", k3sv1.StateWaiting, `namespaces "outer" not found`)
	d.WriteManifest("late-namespace.yaml", namespaceYAML("outer"))
	d.await("early", k3sv1.StateReady)
}

func testAddonDependencies(_ *testing.T, d deployer) {
	d.WriteManifest("needy.yaml", configMapYAML("needy", "x", "knarr.io/depends-on: 'base/db.yaml, coredns'"))
	d.await("needy", k3sv1.StateWaiting, "has no file")
	d.WriteManifest("base/db.yaml", strings.Replace(webManifest("db"), lab.ToolboxImage, "localhost/absent:1", 1))
	d.await("needy", k3sv1.StateWaiting, "base.db, which is not Ready")
	d.await("base.db", k3sv1.StateProgressing, "image pull")
	d.assertNoConfigMap("needy")
	d.WriteManifest("base/db.yaml", webManifest("db"))
	d.awaitValue("needy", "x")

	d.WriteManifest("hen.yaml", configMapYAML("hen", "x", "knarr.io/depends-on: egg"))
	d.WriteManifest("egg.yaml", configMapYAML("egg", "x", "knarr.io/depends-on: hen"))
	d.await("hen", k3sv1.StateFailed, "cycle, hen -> egg -> hen")
	d.await("egg", k3sv1.StateFailed, "cycle, egg -> hen -> egg")
	d.WriteManifest("egg.yaml", configMapYAML("egg", "x"))
	d.await("hen", k3sv1.StateReady)
}

func testAddonFailures(t *testing.T, d deployer) {
	good := configMapYAML("last-good", "1")
	d.WriteManifest("failing.yaml", good)
	before, checksum := d.awaitValue("last-good", "1"), d.await("failing", k3sv1.StateReady).Spec.Checksum

	d.WriteManifest("failing.yaml", documents(configMapYAML("last-good", "2"), "apiVersion: v1\nkind: a: b\n"))
	addon := d.await("failing", k3sv1.StateFailed, "failing.yaml:7 (document 2)")
	assertEqual(t, "place", fmt.Sprint(addon.Status.Error.Document, ":", addon.Status.Error.Line), "2:7")
	assertEqual(t, "checksum", addon.Spec.Checksum, checksum)
	d.assertUntouched(before)
	d.Kubectl("delete", "configmap", "last-good")
	d.awaitValue("last-good", "1")

	d.WriteManifest("failing.yaml", documents(good, configMapYAML("Not_Valid", "x")))
	d.await("failing", k3sv1.StateFailed, "failing.yaml:6 (document 2)", "Not_Valid")
	d.WriteManifest("failing.yaml", good+"dtaa: {}\n")
	d.await("failing", k3sv1.StateReady)

	const secret = "apiVersion: v1\nkind: Secret\nmetadata: {name: mistyped}\nstringData: {password: hunter-1, port: %s}\n"
	d.WriteManifest("mistyped.yaml", fmt.Sprintf(secret, "'1'"))
	d.await("mistyped", k3sv1.StateReady)
	d.WriteManifest("mistyped.yaml", fmt.Sprintf(secret, "2"))
	assertLacks(t, d.await("mistyped", k3sv1.StateFailed, "of type string").Status.Message, "hunter", "aHVudGVy")
	d.awaitEvents("failing", "ParseManifestFailed", "ValidateManifestFailed", "ManifestWarning")
}

func testAddonConflict(t *testing.T, d deployer) {
	d.WriteManifest("z-first.yaml", configMapYAML("claimed", "first"))
	before := d.awaitValue("claimed", "first")
	d.WriteManifest("a-second.yaml", configMapYAML("claimed", "second"))
	d.await("a-second", k3sv1.StateFailed, "z-first.yaml", "declares it too")
	d.assertUntouched(before)
	d.WriteManifest("z-first.yaml", "")
	assertEqual(t, "UID", d.awaitValue("claimed", "second").UID, before.UID)
	d.await("a-second", k3sv1.StateReady)
}

func testAddonSkip(_ *testing.T, d deployer) {
	d.WriteManifest("hidden.yaml", configMapYAML("hidden", "1"))
	before := d.awaitValue("hidden", "1")
	d.WriteManifest("elsewhere/hidden.yaml.skip", "")
	d.await("hidden", k3sv1.StateSkipped)
	d.WriteManifest("hidden.yaml", configMapYAML("hidden", "2"))
	d.outlastPruneDelay("skip-clock")
	d.assertUntouched(before)
	d.Remove(manifestPath("elsewhere/hidden.yaml.skip"))
	d.awaitValue("hidden", "2")
}

func testAddonKustomize(_ *testing.T, d deployer) {
	d.WriteManifest("app/kustomization.yaml", "namePrefix: built-\nresources: [base]\n")
	d.WriteManifest("app/base/kustomization.yaml", "resources: [map.yaml]\n")
	for _, value := range []string{"1", "2"} {
		d.WriteManifest("app/base/map.yaml", configMapYAML("part", value))
		d.awaitValue("built-part", value)
	}
	d.await("app.kustomization", k3sv1.StateReady)
	d.assertNoConfigMap("part")
	d.WriteManifest("app/kustomization.yaml", "resources: ['https://"+lab.GatewayIP+"/base']\n")
	d.await("app.kustomization", k3sv1.StateFailed, lab.GatewayIP, "local")
}

func workloadYAML(kind, name, spec, container string) string {
	return fmt.Sprintf(`apiVersion: apps/v1
kind: %s
metadata: {name: %s}
spec:
  %s
  selector: {matchLabels: {app: %[2]s}}
  template:
    metadata: {labels: {app: %[2]s}}
    spec:
      terminationGracePeriodSeconds: 1
      containers: [{name: main, image: %[4]q, imagePullPolicy: Never, %s}]
`, kind, name, spec, lab.ToolboxImage, container)
}

func testAddonReadiness(_ *testing.T, d deployer) {
	d.WriteManifest("crashing.yaml", workloadYAML("DaemonSet", "crashing", "", "command: [sh, -c, exit 3]"))
	d.WriteManifest("slow.yaml", workloadYAML("Deployment", "slow", "progressDeadlineSeconds: 1",
		"resources: {requests: {cpu: '1000'}}"))
	d.WriteManifest("stateful.yaml", workloadYAML("StatefulSet", "stateful", "", "envFrom: [{secretRef: {name: absent}}]"))
	d.await("crashing", k3sv1.StateProgressing, "DaemonSet default/crashing", "crash loop", "exit code 3")
	d.await("slow", k3sv1.StateProgressing, "Deployment default/slow", "deadline", "Insufficient cpu")
	d.await("stateful", k3sv1.StateProgressing, "StatefulSet default/stateful", `secret "absent" not found`)
	d.WriteManifest("crashing.yaml", workloadYAML("DaemonSet", "crashing", "", ""))
	d.Kubectl("create", "secret", "generic", "absent")
	d.await("crashing", k3sv1.StateReady)
	d.await("stateful", k3sv1.StateReady)
}

func testAddonImmutable(t *testing.T, d deployer) {
	uid := func() string {
		return d.Kubectl("get", "deployment", "fixed", "-o", "jsonpath={.metadata.uid}")
	}
	original := workloadYAML("Deployment", "fixed", "replicas: 0", "")
	d.WriteManifest("fixed.yaml", original)
	d.await("fixed", k3sv1.StateReady)
	before := uid()

	changed := strings.ReplaceAll(original, "app: fixed", "app: other")
	d.WriteManifest("fixed.yaml", changed)
	d.await("fixed", k3sv1.StateFailed, "cannot change", "knarr.io/replace")
	optedIn := strings.Replace(changed, "{name: fixed}", "{name: fixed, annotations: {knarr.io/replace: 'true'}}", 1)
	d.WriteManifest("fixed.yaml", strings.Replace(optedIn, "replicas: 0", "replicas: -1", 1))
	d.await("fixed", k3sv1.StateFailed, "replacement is not valid")
	assertEqual(t, "UID", uid(), before)
	d.WriteManifest("fixed.yaml", optedIn)
	d.await("fixed", k3sv1.StateReady)
	assertLacks(t, uid(), before)

	// k3s deletes and re-creates a Service for this.
	const service = "apiVersion: v1\nkind: Service\nmetadata: {name: retyped}\nspec: {type: %s, ports: [{port: 80}]}\n"
	d.WriteManifest("retyped.yaml", fmt.Sprintf(service, "ClusterIP"))
	before = awaitKubectl(t, d.Host, "get service retyped -o jsonpath={.metadata.uid}")
	d.WriteManifest("retyped.yaml", fmt.Sprintf(service, "NodePort"))
	awaitKubectl(t, d.Host, "get service retyped -o jsonpath={.spec.type}/{.metadata.uid}", "NodePort/"+before)
}

func testAddonJobs(t *testing.T, d deployer) {
	job := func(name, spec, script string) string {
		return fmt.Sprintf(`apiVersion: batch/v1
kind: Job
metadata: {name: %s}
spec:
  %s
  template: {spec: {restartPolicy: Never, containers: [{name: main, image: %q, command: [sh, -c, %q]}]}}
`, name, spec, lab.ToolboxImage, script)
	}
	d.WriteManifest("task.yaml", job("task", "backoffLimit: 0", "exit 4"))
	d.await("task", k3sv1.StateProgressing, "Job default/task", "it failed", "code 4")
	d.WriteManifest("task.yaml", job("task", "backoffLimit: 0", "true"))
	d.await("task", k3sv1.StateReady)

	d.WriteManifest("once.yaml", job("once", "ttlSecondsAfterFinished: 0", "true"))
	d.await("once", k3sv1.StateReady)
	d.outlastPruneDelay("job-clock")
	runs, err := d.client.CoreV1().Events("default").List(t.Context(),
		metav1.ListOptions{FieldSelector: "involvedObject.name=once,reason=SuccessfulCreate"})
	if err != nil || len(runs.Items) != 1 {
		t.Errorf("a Job that deletes itself ran %d times (%v)", len(runs.Items), err)
	}
}

func testAddonDrift(t *testing.T, d deployer) {
	// The API respells these, which is not drift.
	respelt := workloadYAML("Deployment", "respelt", "replicas: 0", "resources: {limits: {cpu: 0.5}}") +
		"---\napiVersion: v1\nkind: Secret\nmetadata: {name: respelt}\nstringData: {a: b}\n"
	d.WriteManifest("drifting.yaml", documents(respelt, configMapYAML("drifting", "1"),
		configMapYAML("repaired", "1", "knarr.io/drift: repair")))
	d.await("drifting", k3sv1.StateReady)
	d.Kubectl("label", "deployment/respelt", "secret/respelt", "added=by-someone")
	d.Kubectl("patch", "configmap", "drifting", "repaired", "-p", `{"data": {"value": "edited"}}`)
	d.awaitValue("repaired", "1")
	addon := d.await("drifting", k3sv1.StateDrifted, "ConfigMap default/drifting", "data.value")
	assertLacks(t, addon.Status.Message, "respelt")
	d.awaitValue("drifting", "edited")

	d.rewrite("drifting", "# again\n"+d.ReadFile(manifestPath("drifting.yaml")))
	d.awaitValue("drifting", "1")

	d.Kubectl("delete", "configmap", "drifting")
	d.awaitValue("drifting", "1")
	d.await("drifting", k3sv1.StateReady)
}
