//go:build e2e

package e2e

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	k3sv1 "knarr/pkg/apis/k3s/v1"
	"knarr/test/edits"
	"knarr/test/lab"
)

const editsAuditPolicy = `apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules: [{level: Metadata, namespaces: [edits], verbs: [create, update, patch]}]
`

// requests counts the deployer's writes or dry runs in the namespace edits whose log line has a part.
func (d deployer) requests(dryRun bool, part string) (count int) {
	for line := range strings.Lines(d.ReadFile(serverDir + "/logs/audit.log")) {
		if strings.Contains(line, "fieldManager=deploy") && strings.Contains(line, part) &&
			strings.Contains(line, "dryRun=All") == dryRun {
			count++
		}
	}
	return count
}

// After any edit the objects are what the file says, and an edit that changes
// no object sends nothing.
func testAddonRandomEdits(t *testing.T, d deployer) {
	const seed, steps = 17, 8
	random, api := rand.New(rand.NewPCG(seed, 0)), d.RESTConfig()
	api.QPS = -1
	still := "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: still, namespace: edits}\n"
	d.rewrite("still", documents(namespaceYAML("edits"), crdYAML(edits.CustomKind, edits.CustomProperties), still))

	// Each kind has an object that the first release made, one that k3s made, and a new one.
	kinds, names := append(edits.BuiltInKinds(), edits.CustomKind), []string{"released", "k3s", "new"}
	for _, kind := range kinds {
		for i, manager := range []string{"deploy", "deploy@node"} {
			declared := edits.Declare(kind, "edits", names[i], random.Uint64(), random.Uint64())
			lab.Eventually(t, "a three-way patch", func() error {
				return edits.PatchThreeWay(api, manager, "edits", declared)
			})
		}
	}
	for step := range steps {
		meanings := random.Uint64()
		declare := func() (objects []string) {
			for _, kind := range kinds {
				for _, name := range names {
					objects = append(objects,
						string(edits.Declare(kind, "edits", name, meanings+uint64(len(objects)), random.Uint64()))+"\n")
				}
			}
			return objects
		}
		objects := declare()
		d.rewrite("edits", "# drawn\n"+documents(objects...))
		for _, object := range objects {
			if err := edits.Verify(t.Context(), api, []byte(object)); err != nil {
				t.Errorf("step %d: %v", step, err)
			}
		}
		writes := d.requests(false, "")
		d.rewrite("edits", "# respelt\n"+documents(declare()...))
		assertEqual(t, fmt.Sprint("writes for a respelling in step ", step), d.requests(false, "")-writes, 0)
	}
	assertEqual(t, "diff", d.Run("knarr", "addon", "diff", manifestPath("edits.yaml")), "no changes")
	assertContains(t, d.Kubectl("get", "secrets", "-n", "edits",
		"-o", "jsonpath={..managedFields[?(@.manager=='deploy')].operation}"), "Apply")

	dryRuns := d.requests(true, "/still")
	d.rewrite("still", d.ReadFile(manifestPath("still.yaml"))+"data:\n# a comment\n")
	assertEqual(t, "dry runs for a settled object", d.requests(true, "/still"), dryRuns)
	assertEqual(t, "writes of a settled object", d.requests(false, `"name":"still"`), 1)
}

func testAddonEmptyFields(t *testing.T, d deployer) {
	content := fmt.Sprintf(`apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: blank}
spec: {storageClassName: null, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: blank}
spec: {selector: {}, template: {metadata: {labels: null}, spec: {restartPolicy: Never, containers: [{name: main, image: %q, command: ["true"]}]}}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: blank}
webhooks: [{name: blank.example.test, admissionReviewVersions: [v1], sideEffects: None, clientConfig: {caBundle: "", service: {name: none, namespace: default}}}]
`, lab.ToolboxImage)
	awaitKubectl(t, d.Host, "get storageclass -o name", "local-path")
	d.rewrite("blank", content)
	d.Kubectl("patch", "validatingwebhookconfiguration", "blank", "--type=json",
		"-p", `[{"op": "add", "path": "/webhooks/0/clientConfig/caBundle", "value": "Y2E="}]`)
	filledIn := func() string {
		return d.Kubectl("get", "pvc/blank", "job/blank", "validatingwebhookconfiguration/blank",
			"-o", "jsonpath={.items[*].metadata.uid} {..storageClassName} {..caBundle}")
	}
	before := filledIn()
	assertContains(t, before, "local-path Y2E=")

	d.rewrite("blank", content+"# a comment\n")
	labelled := strings.ReplaceAll(content, "{name: blank}", "{name: blank, labels: {a: b}}")
	d.rewrite("blank", labelled)
	d.rewrite("blank",
		strings.NewReplacer("storageClassName: null, ", "", "metadata: {labels: null}, ", "", `caBundle: "", `, "").
			Replace(content))
	assertEqual(t, "what the cluster filled in", filledIn(), before)

	// A claim is not replaced on the word of knarr.io/replace alone.
	changed := strings.Replace(content, "ReadWriteOnce", "ReadWriteOncePod", 1)
	d.WriteManifest("blank.yaml",
		strings.Replace(changed, "{name: blank}", "{name: blank, annotations: {knarr.io/replace: 'true'}}", 1))
	d.await("blank", k3sv1.StateFailed, "Replacing it loses data", "knarr.io/prune")
	assertEqual(t, "objects after a refused change", filledIn(), before)
	d.rewrite("blank", strings.Replace(changed, "{name: blank}",
		"{name: blank, annotations: {knarr.io/replace: 'true', knarr.io/prune: 'true'}}", 1))
	assertEqual(t, "replaced claim", d.Kubectl("get", "pvc/blank", "-o", "jsonpath={.spec.accessModes[0]}"),
		"ReadWriteOncePod")
}

func testAddonEmptiedFiles(t *testing.T, d deployer) {
	d.rewrite("emptied", configMapYAML("emptied", "x"))
	d.WriteManifest("hollow/kustomization.yaml", "resources: [full.yaml, emptied.yaml]\n")
	d.WriteManifest("hollow/full.yaml", configMapYAML("hollow-full", "x"))
	d.WriteManifest("hollow/emptied.yaml", configMapYAML("hollow", "x"))
	emptied, hollow := d.awaitValue("emptied", "x"), d.awaitValue("hollow", "x")

	d.WriteManifest("emptied.yaml", "")
	d.WriteManifest("hollow/emptied.yaml", "")
	d.await("emptied", k3sv1.StateOrphaned, "has no objects", "knarr addon prune emptied")
	d.await("hollow.kustomization", k3sv1.StateReady, "emptied.yaml has no objects")
	assertContains(t, d.Run("knarr", "addon", "diff", manifestPath("emptied.yaml")), "keep ConfigMap default/emptied")
	d.outlastPruneDelay("emptied-clock")
	d.assertUntouched(emptied)
	d.assertUntouched(hollow)

	d.rewrite("emptied", configMapYAML("emptied", "x"))
	d.assertUntouched(emptied)
	d.WriteManifest("emptied.yaml", "# nothing\n")
	d.await("emptied", k3sv1.StateOrphaned)
	assertContains(t, d.Run("knarr", "addon", "prune", "emptied"), "delete ConfigMap default/emptied")
	d.await("emptied", k3sv1.StateReady)
}

func testAddonDataOwners(t *testing.T, d deployer) {
	statefulSet := func(name, whenDeleted string) string {
		return workloadYAML("StatefulSet", name,
			"replicas: 0\n  persistentVolumeClaimRetentionPolicy: {whenDeleted: "+whenDeleted+"}\n"+
				"  volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], "+
				"resources: {requests: {storage: 1Mi}}}}]", "")
	}
	database := func(name string) string {
		return "apiVersion: example.test/v1\nkind: Database\nmetadata: {name: " + name + "}\n"
	}
	definition := crdYAML("Database", "")
	d.rewrite("owners", documents(definition, database("full"), database("bare"), statefulSet("deleting", "Delete"),
		statefulSet("retaining", "Retain")))
	owner := "{apiVersion: example.test/v1, kind: Database, name: full, uid: " +
		d.Kubectl("get", "database/full", "-o", "jsonpath={.metadata.uid}") + "}"
	d.WriteFile("/tmp/owned.yaml",
		strings.Replace(claimYAML, "name: precious", "name: owned, ownerReferences: ["+owner+"]", 1))
	d.Kubectl("create", "-f", "/tmp/owned.yaml")

	d.WriteManifest("owners.yaml", definition)
	d.await("owners", k3sv1.StateReady, "Database default/full is kept", "data of PersistentVolumeClaim default/owned",
		"StatefulSet default/deleting is kept")
	d.Kubectl("wait", "--for=delete", "database/bare", "statefulset/retaining", "--timeout=1m")
	assertContains(t, d.Run("knarr", "addon", "prune", "owners"), "keep Database default/full",
		"keep StatefulSet default/deleting")
	d.Kubectl("get", "database/full", "statefulset/deleting", "pvc/owned")
}
