//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	certutil "k8s.io/client-go/util/cert"

	"knarr/test/lab"
)

func withObjects(objects ...string) string {
	return "valuesContent: 'extra: [" + strings.Join(objects, ", ") + "]'"
}

func extraConfigMap(name string) string {
	return "{apiVersion: v1, kind: ConfigMap, metadata: {name: " + name + "}}"
}

func testHelmReadyMeansRolledOut(t *testing.T, r helmRelease) {
	write := func(fields ...string) {
		r.host.WriteManifest(r.name+".yaml", helmManifest("HelmChart", r.name, append(fields, chartContent(t, "probe"))...))
	}
	write("values: {claim: maybe}")
	r.awaitChart("Failed", "Failed=True", "schema", "/claim")
	r.awaitAddon("Ready=False ChartFailed", r.name+".yaml", "/claim")
	assertEqual(t, "the state", r.host.Kubectl("get", "addon", "-n", "kube-system", r.name,
		"-o", "jsonpath={.status.state}"), "Failed")

	write("set: {image: 'localhost:1/absent:1'}")
	r.awaitProblem("RollingOut", "Deployment default/"+r.name, "0 of 1 pods", "localhost:1/absent:1")
	r.awaitAddon("Ready=False Progressing", "0 of 1 pods")
	assertRefused(t, r.host.TryRun("knarr", "addon", "wait", "--timeout=2s", r.name), "0 of 1 pods")

	write(withDeployment)
	r.awaitAddon("Ready=True")
	assertEqual(t, "pods", r.get("deployment", "{.status.replicas} {.status.availableReplicas}"), "1 1")

	// Ready follows the pods, and doing so does not undo what an administrator does with helm.
	job := r.getJob("{.metadata.uid}")
	r.helm("rollback", r.name, "1")
	r.awaitProblem("RollingOut")
	r.awaitAddon("Ready=False Progressing")
	assertEqual(t, "the Job's UID", r.getJob("{.metadata.uid}"), job)
}

func testHelmMoves(t *testing.T, r helmRelease) {
	const role = "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: moving}}"
	places := func() string {
		return r.host.Kubectl("get", "configmaps,pvc", "-A", "--field-selector=metadata.name="+r.name,
			"-o", "jsonpath={.items[*].metadata.namespace}")
	}
	r.probe(withObjects(role)).awaitReady()
	r.probe(withObjects(role), "targetNamespace: second").awaitProblem("stays in default", "createNamespace")
	assertEqual(t, "places after a mistake", places(), "default")

	r.host.Kubectl("create", "namespace", "taken")
	r.host.Kubectl("create", "configmap", "-n", "taken", r.name)
	r.probe(withObjects(role), "targetNamespace: taken").awaitProblem("stays in default", "set takeOwnership")
	assertEqual(t, "places beside another's object", places(), "default taken")
	r.host.Kubectl("delete", "configmap", "-n", "taken", r.name)

	r.probe(withObjects(role), "targetNamespace: second", "createNamespace: true", "values: {claim: true}").awaitReady()
	assertEqual(t, "places after the move", places(), "second second")
	assertContains(t, r.get("clusterrole", "{.metadata.annotations}"), "second")
	assertLacks(t, r.helm("list"), r.name)

	r.probe(withObjects(role)).awaitChart("Failed", "Failed=True", "stays in second", "PersistentVolumeClaim second/moving")
	assertEqual(t, "places with data", places(), "second second")
	r.host.Kubectl("delete", "helmchart", r.name)
	assertEqual(t, "places after the deletion", places(), "")
}

func testHelmRetryLeavesNothing(t *testing.T, r helmRelease) {
	const failing = "values: {badHook: true}"
	left := func() string { return r.host.Kubectl("get", "configmaps,pvc", "-o", "name") }
	const claim = "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: left-by-claim}, " +
		"spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}}"
	r.probe(failing, withObjects(extraConfigMap("left-by-install"))).awaitProblem("post-install")
	assertContains(t, left(), "left-by-install")
	r.probe(withObjects(extraConfigMap("left-by-success"))).awaitReady()
	assertLacks(t, left(), "left-by-install")

	r.probe(failing, withObjects(extraConfigMap("left-by-success"), extraConfigMap("left-by-upgrade"), claim)).
		awaitProblem("post-upgrade")
	assertContains(t, left(), "left-by-upgrade")
	// This attempt changes nothing, so the deployed revision's objects must stay until the uninstall.
	const earlyHook = `{apiVersion: v1, kind: ConfigMap, data: {not a key: x}, ` +
		`metadata: {name: early, annotations: {helm.sh/hook: pre-upgrade}}}`
	r.probe(withObjects(earlyHook)).awaitProblem("pre-upgrade")
	assertLacks(t, left(), "left-by-upgrade")
	assertContains(t, left(), "left-by-success", "left-by-claim")
	r.host.Kubectl("delete", "helmchart", r.name)
	r.awaitNoneLeft("configmaps,pvc", "left-by-")
	assertLacks(t, left(), r.name)
}

func testHelmOutlivesItsCRD(t *testing.T, r helmRelease) {
	const pool = "{apiVersion: cni.example.com/v1, kind: Pool, metadata: {name: %s, annotations: {%s}}}"
	r.apply(poolCRD)
	r.host.Kubectl("wait", "crd/pools.cni.example.com", "--for=condition=Established")
	r.probe(withObjects(fmt.Sprintf(pool, "main", ""), fmt.Sprintf(pool, "last", "helm.sh/hook: pre-delete"))).awaitReady()
	r.host.Kubectl("delete", "crd", "pools.cni.example.com")
	r.host.Kubectl("delete", "helmchart", r.name)
	assertRefused(t, r.host.TryKubectl("get", "configmap", r.name), "not found")
}

func testHelmLongNames(t *testing.T, r helmRelease) {
	longest, tooLong := r.named(strings.Repeat("n", 53)), r.named(strings.Repeat("n", 70))
	chart := helmManifest("HelmChart", longest.name, "targetNamespace: default", chartContent(t, "probe"))
	r.apply(strings.Replace(chart, "namespace: default", "namespace: kube-system", 1))
	tooLong.probe().awaitChart("Failed", "Failed=True", "use a shorter one")
	longest.awaitShown(`origin="chart"`)
	r.host.Kubectl("wait", "-n", "kube-system", "helmchart/"+longest.name, "--for=condition=Ready")

	r.host.Kubectl("delete", "helmchart", tooLong.name)
	r.host.Kubectl("delete", "-n", "kube-system", "helmchart", longest.name)
	r.awaitNoneLeft("clusterrolebindings,serviceaccounts,jobs,secrets,configmaps", "nnnnn")
}

func (s chartServers) testSchemaReference(t *testing.T, r helmRelease) {
	chart, ca := chartContent(t, "referring"), fmt.Sprintf("repoCA: %q", s.cert)
	r.chart(chart).awaitProblem("unknown authority").awaitChart("Failed", "Failed=False")
	r.chart(chart, ca).awaitChart("Failed", "Failed=True", "missing property 'size'")
	r.chart(chart, ca, "values: {size: 1}").awaitReady()

	// No public CA signs for a lab, so this shows only that CoreDNS has them where Go looks.
	lab.Eventually(t, "CoreDNS's CAs", func() error {
		running := r.host.FindProcesses("/coredns")
		if len(running) == 0 {
			return errors.New("CoreDNS is not running")
		}
		_, err := certutil.CertsFromFile(fmt.Sprintf("/proc/%d/root/etc/ssl/certs/ca-certificates.crt", running[0].PID))
		return err
	})
}

func testHelmOnTaintedNode(_ *testing.T, r helmRelease) {
	r.host.Kubectl("taint", "nodes", "--all", "CriticalAddonsOnly=true:NoSchedule")
	r.probe().awaitReady()
	r.host.Kubectl("delete", "helmchart", r.name)
}
