//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"

	k3sv1 "knarr/pkg/apis/k3s/v1"
	"knarr/test/lab"
)

// A real export goes into another namespace, where its owners, its selectors and
// its Service's address are as foreign as in another cluster.
func testAddonExports(t *testing.T, d deployer) {
	d.Kubectl("create", "namespace", "old-home")
	d.Kubectl("create", "namespace", "new-home")
	awaitKubectl(t, d.Host, "get serviceaccount -n old-home -o name", "default")
	pod := fmt.Sprintf("terminationGracePeriodSeconds: 1, containers: [{name: main, image: %q", lab.ToolboxImage)
	d.WriteFile("/tmp/originals.yaml", documents(
		workloadYAML("Deployment", "web", "", ""),
		"apiVersion: v1\nkind: Service\nmetadata: {name: web}\nspec: {selector: {app: web}, ports: [{port: 80}]}\n",
		"apiVersion: batch/v1\nkind: Job\nmetadata: {name: task}\n"+
			"spec: {template: {spec: {restartPolicy: Never, "+pod+", command: ['true']}]}}}\n",
		"apiVersion: v1\nkind: Pod\nmetadata: {name: bare}\nspec: {"+pod+"}]}\n",
		"apiVersion: v1\nkind: Secret\n"+
			"metadata: {name: token, annotations: {kubernetes.io/service-account.name: default}}\n"+
			"type: kubernetes.io/service-account-token\n"))
	d.Kubectl("apply", "-n", "old-home", "-f", "/tmp/originals.yaml")
	awaitKubectl(t, d.Host, "get deployment/web -n old-home -o yaml", `revision: "1"`)
	d.Kubectl("rollout", "restart", "-n", "old-home", "deployment/web")
	d.rewrite("old-home", strings.Replace(configMapYAML("marked", "x"), "{name:", "{namespace: old-home, name:", 1))
	awaitKubectl(t, d.Host, "get deployment/web -n old-home -o yaml", `revision: "2"`)
	awaitKubectl(t, d.Host, "get secret/token -n old-home -o yaml", "service-account.uid")
	awaitKubectl(t, d.Host, "get pod/bare -n old-home -o yaml", "nodeName: server")
	awaitKubectl(t, d.Host, "get serviceaccount -n new-home -o name", "default")

	exported := d.Kubectl("get", "all,configmaps,secrets,endpointslices", "-n", "old-home", "-o", "yaml",
		"--show-managed-fields")
	exported = strings.NewReplacer("namespace: old-home", "namespace: new-home",
		"nodeName: server", "nodeName: gone").Replace(exported) + "\n"
	d.rewrite("export", exported)
	awaitKubectl(t, d.Host, "get pod/bare -n new-home -o jsonpath={.status.phase}", "Running")
	awaitKubectl(t, d.Host, "get secret/token -n new-home -o jsonpath={.data}", "token")
	instances := func() string {
		return d.Kubectl("get", "-n", "new-home", "deployment/web", "service/web", "job/task", "pod/bare",
			"secret/token", "configmap/marked",
			"-o", "jsonpath={.items[*].metadata.uid}")
	}
	before := instances()
	assertEqual(t, "diff", d.Run("knarr", "addon", "diff", manifestPath("export.yaml")), "no changes")
	// This field can change on every kind.
	d.rewrite("export", strings.ReplaceAll(exported, "new-home\n    resourceVersion",
		"new-home\n    generateName: edited\n    resourceVersion"))
	assertEqual(t, "the edit", d.Kubectl("get", "-n", "new-home", "pod/bare", "job/task",
		"-o", "jsonpath={.items[*].metadata.generateName}"), "edited edited")
	assertEqual(t, "objects after an edit", instances(), before)
	addon := d.await("export", k3sv1.StateReady, "left out because controllers make them")
	assertEqual(t, "objects of the Addon", len(addon.Status.Objects), 6)
	assertContains(t, d.Kubectl("get", "configmap/marked", "-n", "new-home", "-o", "yaml"), "owner-name: export")

	d.WriteManifest("export-pods.yaml", d.Kubectl("get", "pods", "-n", "old-home", "-l", "app=web", "-o", "yaml"))
	d.await("export-pods", k3sv1.StateFailed, "is made by ReplicaSet web-", "export the workload itself")
	d.Remove(manifestPath("export-pods.yaml"))

	d.rewrite("export-owned", "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: export-owned\n"+
		"  ownerReferences: [{apiVersion: apps/v1, kind: Deployment, name: gone, "+
		"uid: 11111111-2222-3333-4444-555555555555}]\n")
	assertLacks(t, d.Kubectl("get", "configmap/export-owned", "-o", "yaml"), "ownerReferences")
}

func testAddonExportedVolumes(t *testing.T, d deployer) {
	const claim = `apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: exported, annotations: {pv.kubernetes.io/bind-completed: "yes"}, finalizers: [kubernetes.io/pvc-protection]}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}, storageClassName: old, volumeName: exported}
status: {phase: Bound}
`
	const volume = `apiVersion: v1
kind: PersistentVolume
metadata: {name: exported, annotations: {pv.kubernetes.io/bound-by-controller: "yes"}}
spec:
  accessModes: [ReadWriteOnce]
  capacity: {storage: 1Gi}
  claimRef: {apiVersion: v1, kind: PersistentVolumeClaim, namespace: default, name: exported, uid: old, resourceVersion: "7"}
  hostPath: {path: /opt/exported}
  storageClassName: old
`
	d.WriteManifest("export-claim.yaml", claim)
	d.await("export-claim", k3sv1.StateProgressing, "its volume exported does not exist")
	d.rewrite("export-claim", documents(claim, volume))
	assertEqual(t, "phases", d.Kubectl("get", "pvc/exported", "pv/exported", "-o", "jsonpath={.items[*].status.phase}"),
		"Bound Bound")
	assertEqual(t, "diff", d.Run("knarr", "addon", "diff", manifestPath("export-claim.yaml")), "no changes")
}

func testAddonAutoscaled(t *testing.T, d deployer) {
	const autoscaler = `apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: autoscaled}
spec: {minReplicas: 2, maxReplicas: 2, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: autoscaled}}
`
	const secret = "apiVersion: v1\nkind: Secret\nmetadata: {name: autoscaled}\nstringData: {stays: a, goes: b}\n"
	content := documents(workloadYAML("Deployment", "autoscaled", "replicas: 1", ""), autoscaler, secret)
	d.WriteManifest("autoscaled.yaml", content)
	awaitKubectl(t, d.Host, "get deployment/autoscaled -o jsonpath={.status.availableReplicas}", "2")
	d.await("autoscaled", k3sv1.StateReady)
	assertEqual(t, "diff", d.Run("knarr", "addon", "diff", manifestPath("autoscaled.yaml")), "no changes")

	d.rewrite("autoscaled",
		strings.NewReplacer("replicas: 1", "replicas: 1\n  revisionHistoryLimit: 3", ", goes: b", "").Replace(content))
	assertEqual(t, "history and replicas", d.Kubectl("get", "deployment/autoscaled",
		"-o", "jsonpath={.spec.revisionHistoryLimit} {.spec.replicas}"), "3 2")
	assertLacks(t, d.Kubectl("get", "events", "--field-selector=involvedObject.name=autoscaled"), "Scaled down")
	assertEqual(t, "the Secret's keys", d.Kubectl("get", "secret/autoscaled", "-o", "jsonpath={.data}"), `{"stays":"YQ=="}`)
}

func testAddonMistakes(t *testing.T, d deployer) {
	for name, mistake := range map[string]struct{ apiVersion, kind, cause string }{
		"lower-case": {"apps/v1", "deployment", "write kind: Deployment"},
		"removed":    {"extensions/v1beta1", "Ingress", "write apiVersion: networking.k8s.io/v1"},
	} {
		d.WriteManifest(name+".yaml",
			fmt.Sprintf("apiVersion: %s\nkind: %s\nmetadata: {name: a}\n", mistake.apiVersion, mistake.kind))
		d.await(name, k3sv1.StateFailed, name+".yaml:1", mistake.cause)
		assertRefused(t, d.addonCommand("check", manifestPath(name+".yaml")), mistake.cause)
	}

	d.WriteManifest("unparsable.yaml", "kind: a: b\n")
	assertRefused(t, d.addonCommand("wait", "unparsable", "--timeout", "1m"), "cannot be parsed", "unparsable.yaml:1")
	d.WriteManifest("unparsable.yaml", "%YAML 1.2\n---\n"+configMapYAML("mended", "x"))
	d.Run("knarr", "addon", "wait", "unparsable", "--timeout", "1m")

	const directive = "%YAML 1.2\n---\n"
	d.WriteFile("/tmp/plain/a.yaml", configMapYAML("plain-a", "x"))
	d.WriteFile("/tmp/plain/README.md", "# no manifest\n")
	d.WriteFile("/tmp/plain/hidden.yaml", "kind: a: b\n")
	d.WriteFile("/tmp/plain/hidden.yaml.skip", "")
	d.WriteFile("/tmp/plain/app/kustomization.yaml", directive+"resources: [b.yaml]\n")
	d.WriteFile("/tmp/plain/app/b.yaml", directive+configMapYAML("plain-b", "x"))
	assertContains(t, d.Run("knarr", "addon", "check", "/tmp/plain"), "a.yaml: ok", "kustomization.yaml: ok")
	assertContains(t, d.Run("knarr", "addon", "diff", "/tmp/plain"), "create ConfigMap default/plain-a",
		"create ConfigMap default/plain-b")
	d.WriteFile("/tmp/plain/team/bad.yaml", "kind: a: b\n")
	d.WriteFile("/tmp/plain/twice.yaml", configMapYAML("plain-a", "y"))
	assertRefused(t, d.addonCommand("check", "/tmp/plain"), "team/bad.yaml:1", "twice.yaml:1", "declares it too")
	d.Run("mkdir", "/tmp/no-manifests")
	assertRefused(t, d.addonCommand("check", "/tmp/no-manifests"), "has no .yaml")

	d.WriteFile("/tmp/directive-registries.yaml", directive+"mirrors: {}\n")
	d.WriteFile("/tmp/directive-config.yaml", directive+"private-registry: /tmp/directive-registries.yaml\n")
	d.Run("knarr", "config", "check", "--config", "/tmp/directive-config.yaml")
	awaitKubectl(t, d.Host, "get helmcharts,helmchartconfigs")
	chart := helmRelease{t, d.Host, "directive"}
	chart.probe(fmt.Sprintf("valuesContent: %q", directive+"show: {origin: values}"), "set: {show.number: 7}").
		awaitShown(`origin="values"`, "number=7")
}
