//go:build e2e

package e2e

import (
	"testing"
	"time"

	k3sv1 "knarr/pkg/apis/k3s/v1"
	"knarr/test/lab"
)

const claimYAML = `apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: precious}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}
`

func testAddonPruning(t *testing.T, d deployer) {
	exempt := "apiVersion: v1\nkind: ConfigMap\n" +
		"metadata: {name: exempt, labels: {objectset.rio.cattle.io/prune: 'false'}}\ndata: {value: x}\n"
	stays := configMapYAML("stays", "x")
	d.WriteManifest("shrinking.yaml", documents(stays, configMapYAML("goes", "x"), exempt, claimYAML,
		namespaceYAML("precious"), crdYAML("Precious", ""), namespaceYAML("expendable", "knarr.io/prune: 'true'")))
	d.await("shrinking", k3sv1.StateReady)
	edited := time.Now()
	d.WriteManifest("shrinking.yaml", stays)
	d.await("shrinking", k3sv1.StateReady, "pruning waits")
	d.awaitNoConfigMap("goes")
	if waited := time.Since(edited); waited < 30*time.Second {
		t.Errorf("pruned after only %s", waited)
	}
	addon := d.await("shrinking", k3sv1.StateReady, "Namespace precious is kept",
		"PersistentVolumeClaim default/precious", "preciouss.example.test")
	assertEqual(t, "objects still listed", len(addon.Status.Objects), 4)
	d.awaitValue("exempt", "x")
	d.Kubectl("wait", "--for=delete", "namespace/expendable", "--timeout=2m")

	d.Kubectl("annotate", "pvc", "precious", "knarr.io/prune=true")
	d.Kubectl("wait", "--for=delete", "pvc/precious", "--timeout=2m")
	assertEqual(t, "namespace", d.Kubectl("get", "namespace", "precious", "-o", "jsonpath={.status.phase}"), "Active")
}

func testAddonUnfinishedFiles(_ *testing.T, d deployer) {
	first, second := configMapYAML("half-1", "x"), configMapYAML("half-2", "x")
	d.WriteManifest("half.yaml", documents(first, second))
	d.WriteManifest("blink.yaml", configMapYAML("blink", "x"))
	d.WriteManifest("spoilt.yaml", configMapYAML("spoilt", "x"))
	half, blink, spoilt := d.awaitValue("half-2", "x"), d.awaitValue("blink", "x"), d.awaitValue("spoilt", "x")

	writer := d.Start("sh", "-c", `exec >"$1"; printf %s "$2"; exec sleep 600`, "sh", manifestPath("half.yaml"), first)
	d.await("half", k3sv1.StateWaiting, "open for writing")
	d.WriteManifest("blink.yaml", "")
	d.await("blink", k3sv1.StateOrphaned)
	d.WriteManifest("blink.yaml", configMapYAML("blink", "x"))
	d.WriteManifest("spoilt.yaml", configMapYAML("Bad_Rename", "x"))
	d.await("spoilt", k3sv1.StateFailed)
	d.outlastPruneDelay("unfinished-clock")
	d.assertUntouched(half)
	d.assertUntouched(blink)
	d.assertUntouched(spoilt)
	writer.Kill()
	d.await("half", k3sv1.StateReady)
}

func testAddonOrphans(t *testing.T, d deployer) {
	d.WriteManifest("orphan.yaml", documents(configMapYAML("orphan", "x"), namespaceYAML("orphan")))
	before := d.awaitValue("orphan", "x")
	d.await("orphan", k3sv1.StateReady)
	assertRefused(t, d.addonCommand("prune", "orphan"), "delete the file first")
	d.Remove(manifestPath("orphan.yaml"))
	d.await("orphan", k3sv1.StateOrphaned, "knarr addon prune orphan")
	d.outlastPruneDelay("orphan-clock")
	d.assertUntouched(before)

	assertContains(t, d.Run("knarr", "addon", "prune", "orphan"), "delete ConfigMap default/orphan", "keep Namespace orphan")
	d.assertNoConfigMap("orphan")
	assertContains(t, d.Run("knarr", "addon", "prune", "orphan", "--force", "-o", "json"), `"action": "delete"`,
		`"kind": "Namespace"`)
	d.awaitNoAddon("orphan")
}

func testAddonRenames(_ *testing.T, d deployer) {
	d.WriteManifest("old-name.yaml", documents(configMapYAML("renamed", "x"), configMapYAML("moved", "x"),
		configMapYAML("fumbled", "x")))
	renamed, moved, fumbled := d.awaitValue("renamed", "x"), d.awaitValue("moved", "x"), d.awaitValue("fumbled", "x")
	d.Run("mv", manifestPath("old-name.yaml"), manifestPath("new-name.yaml"))
	d.await("new-name", k3sv1.StateReady)
	d.awaitNoAddon("old-name")

	d.WriteManifest("typo.yaml", configMapYAML("fumbled", "x")+"a: b: c\n")
	// The new files are broken and held, so the move is still incomplete when pruning is due.
	d.WriteManifest("heir.yaml", configMapYAML("moved", "x", "knarr.io/depends-on: heir-gate"))
	d.WriteManifest("new-name.yaml", configMapYAML("renamed", "x"))
	d.await("new-name", k3sv1.StateReady, "pruning waits")
	d.outlastPruneDelay("rename-clock")
	d.WriteManifest("heir-gate.yaml", "")
	d.await("heir", k3sv1.StateReady)
	d.assertUntouched(renamed)
	d.assertUntouched(moved)
	d.assertUntouched(fumbled)
}

func TestAddonsAcrossRestarts(t *testing.T) {
	t.Parallel()
	host := lab.New(t).Host("server")
	for _, name := range []string{"unwanted", "deleted", "edited", "linked", "emptied"} {
		host.WriteManifest(name+".yaml", configMapYAML(name, "x"))
	}
	host.Run("sh", "-c", `mv "$1" /opt/linked.yaml && ln -s /opt/linked.yaml "$1"`, "sh", manifestPath("linked.yaml"))
	host.WriteManifest("coredns.yaml.patch", "apiVersion: apps/v1\nkind: Deployment\n"+
		"metadata: {name: coredns, namespace: kube-system}\nspec: {replicas: 2}\n")
	server := host.StartServer().WaitReady()
	d := deployerOn(host)(t)
	const replicas = "get deployment -n kube-system coredns -o jsonpath={.status.readyReplicas}"
	d.Run("knarr", "addon", "wait")
	assertEqual(t, "patched replicas", awaitKubectl(t, host, replicas), "2")
	d.Kubectl("patch", "configmap", "edited", "-p", `{"data": {"value": "by hand"}}`)
	edited, linked := d.awaitValue("edited", "by hand"), d.awaitValue("linked", "x")

	server.Stop()
	d.Remove(manifestPath("deleted.yaml"))
	d.Remove("/opt/linked.yaml")
	d.WriteManifest("emptied.yaml", "")
	server = host.StartServer("--disable", "unwanted", "--prune-manifests").WaitReady()
	d.awaitNoConfigMap("unwanted")
	d.await("unwanted", k3sv1.StateDisabled)
	d.awaitEvents("unwanted", "DeletingManifest")
	assertEqual(t, "the user's disabled file", d.ReadFile(manifestPath("unwanted.yaml")), configMapYAML("unwanted", "x"))
	d.awaitNoConfigMap("deleted")
	d.awaitNoAddon("deleted")
	d.awaitNoConfigMap("emptied")
	d.await("emptied", k3sv1.StateReady)
	d.await("edited", k3sv1.StateDrifted)
	d.await("linked", k3sv1.StateFailed, "linked.yaml")
	d.assertUntouched(edited)
	d.assertUntouched(linked)
	assertEqual(t, "patched replicas after a restart", awaitKubectl(t, host, replicas), "2")

	d.Run("mv", lab.ManifestsDir, "/var/lib/manifests-away")
	d.await("edited", k3sv1.StateFailed, "no such file")
	server.Stop()
	host.StartServer("--disable", "coredns", "--prune-manifests").WaitReady()
	d.await("edited", k3sv1.StateOrphaned)
	d.awaitNoAddon("coredns")
	assertEqual(t, "CoreDNS", d.Kubectl("get", "deployments", "-n", "kube-system", "-o", "name"), "")
	d.outlastPruneDelay("clock")
	d.assertUntouched(edited)
	d.assertUntouched(linked)
}
