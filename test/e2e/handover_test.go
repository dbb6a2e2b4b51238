//go:build e2e

package e2e

import (
	"strings"
	"syscall"
	"testing"

	"knarr/test/k3shost"
	"knarr/test/lab"
)

// lastingObjects prints the UID of each object that the hand-over must keep, of those that it comes near.
const lastingObjects = `kubectl get -o custom-columns=NAME:.metadata.name,UID:.metadata.uid --no-headers -n kube-system ` +
	`deployment/coredns service/kube-dns configmap/coredns deployment/traefik service/traefik helmchart/traefik ` +
	`addon/traefik addon/coredns addon/app storageclass/local-path clusterrole/system:aggregated-metrics-reader ` +
	`crd/middlewares.traefik.io middleware/strip configmap/nested configmap/orphan`

// absentWebhook stops the hand-over halfway through the removal of traefik-crd.
const absentWebhook = `{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration,
 metadata: {name: absent}, webhooks: [{name: absent.example.com, sideEffects: None, admissionReviewVersions: [v1],
  clientConfig: {service: {namespace: default, name: absent}},
  rules: [{operations: [DELETE], apiGroups: [helm.cattle.io], apiVersions: [v1], resources: [helmcharts]}]}]}`

// handedOver is a server that was k3s's.
type handedOver struct {
	*lab.Host
	outsider *lab.Host
}

func configMapManifest(name string) string {
	return "{apiVersion: v1, kind: ConfigMap, metadata: {name: " + name + ", namespace: kube-system}}\n"
}

// startK3sWithObjects returns a k3s that has finished with all that it was given.
func startK3sWithObjects(t *testing.T, network *lab.Lab) *k3shost.Host {
	host := k3shost.New(t, network, "server", traefikProgram(t))
	manifests := host.DataDir + "/server/manifests/"
	for name, text := range map[string]string{
		"app.yaml":          helmManifest("HelmChart", "app", chartContent(t, "probe"), "timeout: 10m"),
		"team/nested.yaml":  configMapManifest("nested"),
		"web.yaml":          webManifest("web") + "---\n" + ingressManifest("web", ""),
		"orphan.yaml":       configMapManifest("orphan"),
		"ingress-conf.yaml": traefikConfig("port: 81, logs: {general: {level: DEBUG}}"),
		"dns.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: coredns-custom, namespace: kube-system}, " +
			`data: {lan.server: "lan.test:53 {\n hosts {\n 192.0.2.50 nas.lan.test\n }\n}\n"}}`,
	} {
		host.WriteFile(manifests+name, text)
	}
	host.InstallServer()
	host.AwaitNodes("server")
	host.K3sApply(claimManifest("data", "ReadWriteOnce", "") + `{apiVersion: v1, kind: Pod, metadata: {name: user}, ` +
		`spec: {terminationGracePeriodSeconds: 1, volumes: [{name: data, persistentVolumeClaim: {claimName: data}}], ` +
		`containers: [{name: user, image: "` + lab.ToolboxImage + `", volumeMounts: [{name: data, mountPath: /data}]}]}}
---
{apiVersion: k3s.cattle.io/v1, kind: ETCDSnapshotFile,
 metadata: {name: old, finalizers: [wrangler.cattle.io/managed-etcd-snapshots-controller]}}`)
	host.K3sApply("{apiVersion: traefik.io/v1alpha1, kind: Middleware, metadata: {name: strip, namespace: kube-system}}")
	for _, condition := range []string{
		"Complete job/helm-install-app", "Ready pod/user",
		"Complete -n kube-system job/helm-install-traefik job/helm-install-traefik-crd",
	} {
		lab.AwaitOutput(t, host, "kubectl wait --timeout=0 --for=condition="+condition, "condition met")
	}
	lab.AwaitOutput(t, host, "kubectl get -n kube-system service/traefik", host.IP, "81:")
	// The volumes of an early k3s do not name their node.
	host.K3sKubectl("annotate", "pv", "--all", "local.path.provisioner/selected-node-")
	host.K3sApply("{apiVersion: v1, kind: PersistentVolume, metadata: {name: served}, spec: {capacity: {storage: 1Mi}, " +
		"accessModes: [ReadWriteOnce], claimRef: {namespace: default, name: far}, csi: {driver: a.test, volumeHandle: a}}}")
	host.Remove(manifests + "orphan.yaml")
	return host
}

func TestHandOver(t *testing.T) {
	t.Parallel()
	network := lab.New(t)
	host := startK3sWithObjects(t, network)
	uids := host.Run("sh", "-c", lastingObjects)
	revision := revisionsOf(host.Host, "traefik")
	assertContains(t, host.Run("knarr", "migrate", "--dry-run"), "default/app", "default/data", "kube-system/traefik-crd",
		"svclb pods of kube-system/traefik", "metrics-server, by", "logs is no longer a value", "a.test volumes of default/far")
	host.K3sApply(absentWebhook)
	host.Run("knarr", "migrate")

	const log = "cat /var/log/knarr.log"
	lab.AwaitOutput(t, host, log, "waiting for the hand-over of k3s's objects", "absent.example.com")
	assertLacks(t, host.Kubectl("get", "-n", "kube-system", "deployment/coredns", "-o", "wide"), "builtin")
	host.Signal(childOf(t, host.Host, "control-plane").PID, syscall.SIGKILL)
	awaitKubectl(t, host.Host, "delete --ignore-not-found validatingwebhookconfiguration/absent")
	lab.AwaitOutput(t, host, log, "k3s's objects are handed over")

	h := handedOver{host.Host, network.Host("outsider", lab.NoKnarr())}
	for _, part := range []struct {
		name string
		test func(*testing.T, handedOver)
	}{
		{"packaged components", testPackagedAreReplaced},
		{"manifests", testManifestsAreAdopted},
		{"a chart", testReleaseIsInherited},
		{"Traefik", func(t *testing.T, h handedOver) { testTraefikWaitsForItsValues(t, h, revision) }},
		{"a volume", testVolumeOfK3sIsDeleted},
	} {
		t.Run(part.name, func(t *testing.T) { part.test(t, handedOver{h.For(t), h.outsider.For(t)}) })
	}
	assertEqual(t, "the UIDs", host.Run("sh", "-c", lastingObjects), uids)
}

func revisionsOf(host *lab.Host, release string) string {
	return host.Run("kubectl", "get", "secrets", "-A", "-l", "owner=helm,name="+release, "-o", "name")
}

func testPackagedAreReplaced(t *testing.T, h handedOver) {
	h.Run("knarr", "addon", "wait", "--timeout=1m", "coredns", "metrics-server", "local-storage", "runtimes")
	awaitCommand(t, h.Host, "kubectl get -n kube-system deployment,daemonset,pod,service,serviceaccount,configmap,"+
		"controllerrevision,clusterrole,clusterrolebinding -o name", []string{"coredns"},
		"svclb", "local-path", "metrics-server", "k3s-c")
	awaitCommand(t, h.Host, "kubectl get -n kube-system pods -l k8s-app=kube-dns -o jsonpath={..spec}",
		[]string{"knarr/coredns:builtin"}, "rancher/", "NET_BIND_SERVICE")
	awaitOutput(t, h.TryKubectl, strings.Fields("exec user -- nslookup -type=a nas.lan.test."), "192.0.2.50")
	awaitKubectl(t, h.Host, "top nodes", "server")
	node := h.Kubectl("get", "node", "server", "-o", "yaml")
	assertContains(t, node, "k3s://server")
	assertLacks(t, node, "wrangler.cattle.io", "k3s.io/node-args")
	awaitCommand(t, h.Host, "kubectl get crd addons.k3s.cattle.io -o yaml", []string{"Addon"}, "handover-pending")
	h.Kubectl("delete", "etcdsnapshotfile", "old", "--timeout=30s")
}

func testManifestsAreAdopted(t *testing.T, h handedOver) {
	h.Run("knarr", "addon", "wait", "--timeout=1m", "team.nested", "dns")
	awaitCommand(t, h.Host, "kubectl get addons -n kube-system -o name", []string{"/team.nested", "/orphan"},
		"/nested", "/ccm", "/rolebindings", "/aggregated-metrics-reader")
	awaitKubectl(t, h.Host, "get addon -n kube-system orphan -o jsonpath={.status}", "Orphaned", "ConfigMap")
}

func testReleaseIsInherited(t *testing.T, h handedOver) {
	app := helmRelease{t, h.Host, "app"}.awaitReady()
	h.Run("knarr", "addon", "wait", "--timeout=1m", "app")
	assertEqual(t, "its revisions", revisionsOf(h.Host, "app"), "secret/sh.helm.release.v1.app.v1")
	assertLacks(t, h.Kubectl("get", "jobs", "-n", "kube-system"), app.installJob())
	app.config("values: {show: {origin: knarr}}")
	app.awaitShown(`origin="knarr"`).awaitReady()
}

func testTraefikWaitsForItsValues(t *testing.T, h handedOver, revisions string) {
	const status = "get addon -n kube-system traefik -o jsonpath={.status.state}:{.status.message}"
	awaitKubectl(t, h.Host, status, "Failed:", "write logs.general as log")
	awaitAnswer(t, h.outsider, h.IP, "81", "/", "traefik-")
	assertEqual(t, "its revisions", revisionsOf(h.Host, "traefik"), revisions)
	assertLacks(t, h.Kubectl("get", "-n", "kube-system", "helmcharts,secrets"), "traefik-crd")
	assertLacks(t, h.Kubectl("get", "-n", "kube-system", "service/traefik", "-o", "yaml"), "load-balancer-cleanup")

	version := traefikVersion(h.Host)
	h.WriteFile(lab.DataDir+"/server/static/charts/traefik-"+version+".tgz", string(packChart(t, "traefik", version)))
	h.WriteFile(lab.ImagesDir+"/traefik.tar", lab.ImageArchive(t, "docker.io/library/traefik:test"))
	h.WriteManifest("ingress-conf.yaml", traefikConfig("port: 81, log: {level: DEBUG}"))
	awaitKubectl(t, h.Host, "get -n kube-system deployment/traefik -o wide", "docker.io/library/traefik:test")
	awaitKubectl(t, h.Host, status, "Ready:")
	awaitAnswer(t, h.outsider, h.IP, "81", "/", "traefik-")
	assertLacks(t, h.Kubectl("get", "-n", "kube-system", "helmcharts,helmchartconfigs", "-o", "jsonpath={..spec}"),
		"reinstall", "systemDefaultRegistry", "static/charts")

	// The traefik program serves the Ingress that was made under k3s.
	h.WriteManifest("ingress-conf.yaml", traefikConfig("port: 81, program: "+h.Run("sh", "-c", "command -v traefik")))
	awaitAnswer(t, h.outsider, h.IP, "81", "/", "web-")
}

func testVolumeOfK3sIsDeleted(t *testing.T, h handedOver) {
	const volumes = "ls " + k3shost.DefaultDataDir + "/storage"
	h.Kubectl("exec", "user", "--", "touch", "/data/written")
	assertContains(t, h.Run("sh", "-c", volumes+"/pvc-*_default_data"), "written")
	h.Kubectl("delete", "pod/user", "pvc/data")
	awaitCommand(t, h.Host, volumes+"; kubectl get pv", []string{"served"}, "pvc-")
}
