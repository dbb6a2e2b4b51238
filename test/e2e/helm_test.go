//go:build e2e

package e2e

import (
	"fmt"
	"sync"
	"syscall"
	"testing"

	"knarr/test/lab"
)

func TestHelmCharts(t *testing.T) {
	t.Parallel()
	network := lab.New(t)
	host := network.Host("server")
	servers := startChartServers(t, network.Gateway)
	server := host.StartServer().WaitReady()
	installHelmCommand(t, host)
	awaitKubectl(t, host, "get helmcharts,helmchartconfigs")
	servers.storeCredentials(helmRelease{t, host, ""})

	// These mostly wait, so more run at once than -parallel would allow.
	var running sync.WaitGroup
	slots := make(chan struct{}, 6)
	for _, test := range []subtest[helmRelease]{
		{"moving", testHelmMoves},
		{"retried", testHelmRetryLeavesNothing},
		{"rollout", testHelmReadyMeansRolledOut},
		{"schema", servers.testSchemaReference},
		{"outliving", testHelmOutlivesItsCRD},
		{"long", testHelmLongNames},
		{"pending", testHelmPendingRecovers},
		{"claim", testHelmWaitsForDeletions},
		{"editor", testHelmEditorGainsNothing},
		{"abort", testHelmAbort},
		{"reinstall", testHelmReinstall},
		{"refused", testHelmRefusedUpgrade},
		{"bad", testHelmBadCharts},
		{"rolled", testHelmConfigRollsPod},
		{"precedence", testHelmPrecedence},
		{"repository", servers.testRepository},
		{"url", servers.testURL},
		{"oci", testHelmRegistry},
		{"conflicts", testHelmConflicts},
		{"fields", testHelmFieldsAndUninstall},
		{"removed", testHelmRemovedAPIs},
		{"inherited", testHelmInheritedRelease},
		{"ending", testHelmNamespaceEnds},
	} {
		slots <- struct{}{}
		running.Go(func() {
			defer func() { <-slots }()
			t.Run(test.name, func(t *testing.T) { test.run(t, helmRelease{t, host.For(t), test.name}) })
		})
	}
	running.Wait()
	assertLacks(t, server.Log(), chartPassword, "error syncing", "/claim'")
	t.Run("tainted", func(t *testing.T) { testHelmOnTaintedNode(t, helmRelease{t, host.For(t), "tainted"}) })
	t.Run("restart", func(t *testing.T) { testHelmRestart(t, helmRelease{t, host.For(t), "kept"}, server.For(t)) })
}

// A restart runs no Job again, except for a release that has gone missing.
func testHelmRestart(t *testing.T, kept helmRelease, server *lab.Process) {
	lost := kept.named("lost").probe()
	old := kept.named("old").probe()
	kept.probe().awaitReady()
	uid := kept.getJob("{.metadata.uid}")
	lost.awaitReady().helm("uninstall", lost.name)
	old.awaitReady().leaveOldObjects()
	server.Stop()
	kept.host.StartServer().WaitReady()
	lost.awaitShown(`origin="chart"`).awaitReady()
	assertEqual(t, "the Job's UID", kept.getJob("{.metadata.uid}"), uid)
	old.awaitNoneLeft("clusterrolebindings", "helm-default-")
	old.awaitNoneLeft("serviceaccounts", "/helm-old")
	assertLacks(t, old.awaitReady().helm("history", old.name), "superseded")

	kept.helm("uninstall", kept.name)
	kept.host.Kubectl("delete", "job", "-n", "kube-system", kept.installJob())
	kept.awaitShown(`origin="chart"`)
}

const withDeployment = "set: {image: '" + lab.ToolboxImage + "'}"

func testHelmConfigRollsPod(t *testing.T, r helmRelease) {
	write := func(origin string) {
		r.host.WriteManifest("rolled-config.yaml",
			helmManifest("HelmChartConfig", r.name, "values: {show: {origin: "+origin+"}}"))
	}
	awaitPod := func(origin string) {
		r.awaitShown(`origin="` + origin + `"`).awaitAddon("Ready=True")
		awaitKubectl(t, r.host, "exec deploy/rolled -- env", "ORIGIN="+origin)
	}
	write("before")
	r.host.WriteManifest("rolled.yaml", helmManifest("HelmChart", r.name, withDeployment, chartContent(t, "probe")))
	awaitPod("before")
	write("after")
	awaitPod("after")
	r.host.Kubectl("wait", "helmchart/rolled", "--for=condition=Ready")
}

func testHelmRefusedUpgrade(t *testing.T, r helmRelease) {
	write := func(values string) {
		r.host.WriteManifest("refused.yaml", helmManifest("HelmChart", r.name, withDeployment, "values: "+values,
			chartContent(t, "probe")))
	}
	identity := func() string {
		return r.get("configmap", "{.metadata.uid} {.data}") + r.get("deployment", " {.metadata.uid} {.metadata.generation}")
	}
	// A config that names no policy must not bring back reinstall.
	r.config("values: {show: {config: true}}")
	write("{}")
	r.awaitAddon("Ready=True")
	assertEqual(t, "policies",
		r.get("helmchart", "{.spec.failurePolicy}")+"/"+r.get("helmchartconfig", "{.spec.failurePolicy}"), "retry/")
	before, uid := identity(), r.get("deployment", "{.metadata.uid}")

	// Helm would apply the ConfigMap before it came to the Deployment.
	write("{selector: second, show: {origin: refused}}")
	r.awaitAddon("Ready=False", "Deployment refused", "field is immutable")
	assertEqual(t, "objects after the refusal", identity(), before)

	write("{badHook: true}")
	r.awaitAddon("Ready=False", "post-upgrade hooks failed", "not a key")
	write("{show: {origin: corrected}}")
	r.awaitShown(`origin="corrected"`).awaitAddon("Ready=True")
	assertEqual(t, "UID after a failed upgrade", r.get("deployment", "{.metadata.uid}"), uid)
}

func testHelmAbort(t *testing.T, r helmRelease) {
	r.probe("failurePolicy: abort", "values: {badHook: true}").awaitProblem("not a key")
	uid := r.get("configmap", "{.metadata.uid}")
	r.probe("failurePolicy: abort", "values: {show: {origin: corrected}}").
		awaitProblem("failurePolicy is abort", "not a key")
	r.awaitShown(`origin="chart"`)
	r.config("failurePolicy: retry")
	r.awaitShown(`origin="corrected"`).awaitReady()
	assertEqual(t, "UID", r.get("configmap", "{.metadata.uid}"), uid)
}

func testHelmReinstall(t *testing.T, r helmRelease) {
	uid := r.probe("failurePolicy: reinstall", withDeployment).awaitReady().get("deployment", "{.metadata.uid}")
	r.probe("failurePolicy: reinstall", withDeployment, "values: {selector: second}").awaitReady()
	after := r.get("deployment", "{.metadata.uid} {.spec.selector}")
	assertContains(t, after, "second")
	assertLacks(t, after, uid)
}

func testHelmPendingRecovers(t *testing.T, r helmRelease) {
	crash := func(hook string) {
		r.probe("values: {hangOnce: true}", "set: {hang: "+hook+"}")
		awaitKubectl(t, r.host, "get job "+hook)
		jobs := r.host.FindProcesses("hang=" + hook)
		if len(jobs) != 1 {
			t.Fatalf("want one Helm job, found %v", jobs)
		}
		r.host.Signal(jobs[0].PID, syscall.SIGKILL)
		r.awaitReady()
	}
	crash("crashing-install")
	uid := r.get("configmap", "{.metadata.uid}")
	crash("crashing-upgrade")
	assertContains(t, r.helm("history", r.name), "Interrupted while pending-install",
		"Interrupted while pending-upgrade", "Upgrade complete")
	assertEqual(t, "UID", r.get("configmap", "{.metadata.uid}"), uid)
}

func testHelmBadCharts(t *testing.T, r helmRelease) {
	// Stored, either would keep the controller from reading any chart.
	assertRefused(t, r.tryApply(helmManifest("HelmChart", r.name, "chart: x", "timeout: 5 minutes")), "spec.timeout")
	assertRefused(t, r.tryApply(helmManifest("HelmChart", r.name, "chart: x", "set: {size: 3000000000}")), "spec.set.size")

	bad := []struct{ name, field, want string }{
		{"bad-version", "helmVersion: v2", "helmVersion"},
		{"bad-image", "jobImage: localhost:1/absent:1", "localhost:1/absent:1"},
		{"bad-secret", "authSecret: {name: late}", `secret "late" not found`},
		{"bad-values", "valuesContent: 'a: ['", "HelmChart-ValuesContent"},
		{"bad-timeout", "timeout: 1s\n  values: {hang: too-slow}", "deadline exceeded"},
		{"bad-limit", "backOffLimit: 0\n  set: {failure: out of cheese}", "out of cheese"},
	}
	for _, chart := range bad {
		r.named(chart.name).probe(chart.field)
	}
	r.named("good").probe().awaitReady()
	for _, chart := range bad {
		r.named(chart.name).awaitProblem(chart.want)
	}
	r.host.Kubectl("create", "secret", "generic", "late")
	r.named("bad-version").awaitChart("Failed", "Failed=True")
	limit := r.named("bad-limit").awaitChart("Failed", "Failed=True", "no retries left", "out of cheese")
	limit.probe().awaitReady().awaitChart("Failed", "Failed=False")
	r.named("bad-image").probe().awaitReady()
	r.named("bad-secret").awaitReady()
	// Failing charts can be deleted, and leave nothing behind.
	r.host.Kubectl("delete", "helmchart", "bad-version", "bad-values", "bad-timeout")
	assertLacks(t, r.helm("list"), "bad-timeout")
}

func testHelmPrecedence(_ *testing.T, r helmRelease) {
	// Source number n sets keys n to 7, so key n shows whether it beats those below.
	from := func(n int) string {
		values := "{show: {"
		for key := n; key <= 7; key++ {
			values += fmt.Sprintf("k%d: %d, ", key, n)
		}
		return values + "}}"
	}
	secret := func(extra string) {
		r.apply(fmt.Sprintf("{apiVersion: v1, kind: Secret, metadata: {name: values}, "+
			"stringData: {b: %q, a: %q, config: %q}}", from(3), extra, from(6)))
	}
	secret("show: {listed: first}")
	r.config("valuesContent: '"+from(4)+"'", "values: "+from(5), "valuesSecrets: [{name: values, keys: [config]}]")
	r.probe("valuesContent: '"+from(1)+"'", "values: "+from(2),
		"valuesSecrets: [{name: values, keys: [b, a]}, {name: absent, keys: [a], ignoreUpdates: true}]",
		`set: {show.k7: 7, show.flag: "true", show.digits: "007", show.text: 'a,b $(NAME) $$'}`)
	r.awaitShown(`origin="chart"`, "k1=1", "k2=2", "k3=3", "k4=4", "k5=5", "k6=6", "k7=7",
		"flag=true", `digits="007"`, `text="a,b $(NAME) $$"`, `listed="first"`)

	secret("show: {k3: later}")
	r.awaitShown(`k3="later"`, "listed=")
	r.host.Kubectl("delete", "helmchartconfig", r.name)
	r.awaitShown("k6=3")
	r.probe().awaitShown("k1=", "k7=").awaitReady()
}

func testHelmConflicts(t *testing.T, r helmRelease) {
	r.probe().awaitReady()
	assertContains(t, r.helm("get", "metadata", r.name), "server-side apply")
	r.host.Kubectl("patch", "configmap", r.name, "-p", `{"data":{"origin":"edited"}}`)
	r.probe("set: {show.origin: forced}").awaitProblem("conflict", "kubectl-patch")
	r.config("forceConflicts: true")
	r.awaitShown(`origin="forced"`).awaitReady()
	r.probe("serverSide: 'false'").awaitReady()
	assertContains(t, r.helm("get", "metadata", r.name), "client-side apply")

	owner := r.named("owner")
	r.host.Kubectl("create", "configmap", owner.name)
	owner.probe().awaitProblem("cannot be imported")
	owner.probe("takeOwnership: true").awaitShown(`origin="chart"`)
}

func testHelmFieldsAndUninstall(t *testing.T, r helmRelease) {
	r.probe("targetNamespace: made", "createNamespace: true", "driver: configmap", "helmVersion: v3",
		"set: {farewell: goodbye}",
		"podSecurityContext: {runAsUser: 4321}", "securityContext: {runAsGroup: 8765}").awaitReady()
	assertContains(t, r.getJob("{.spec.template.spec}"), `"runAsUser":4321`, `"runAsGroup":8765`)
	assertEqual(t, "Job", r.get("helmchart", "{.status.jobName}"), r.installJob())
	assertContains(t, r.host.Kubectl("events", "--for", "helmchart/fields"), "Job kube-system/"+r.installJob())
	assertContains(t, r.host.Kubectl("get", "configmaps", "-n", "made", "-o", "name"), "configmap/fields",
		"sh.helm.release.v1.fields.v1")

	r.host.Kubectl("delete", "helmchart", r.name)
	assertLacks(t, r.host.Kubectl("get", "configmaps", "-n", "made", "-o", "name"), "fields")
	r.host.Kubectl("get", "configmap", "-n", "made", "goodbye")
	r.awaitNoneLeft("clusterrolebindings,serviceaccounts,jobs,secrets,configmaps", "fields")
}
