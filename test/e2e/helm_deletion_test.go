//go:build e2e

package e2e

import "testing"

// A finalizer stands for a pod that is slow to stop.
func testHelmWaitsForDeletions(t *testing.T, r helmRelease) {
	const withClaim = "values: {claim: true}"
	hold := func() {
		r.host.Kubectl("patch", "pvc", r.name, "-p", `{"metadata":{"finalizers":["example.com/hold"]}}`)
	}
	release := func() {
		r.host.Kubectl("patch", "pvc", r.name,
			"-p", `{"metadata":{"$deleteFromPrimitiveList/finalizers":["example.com/hold"]}}`)
	}
	first := r.probe(withDeployment, withClaim).awaitReady().get("pvc", "{.metadata.uid}")

	hold()
	r.helm("uninstall", r.name)
	r.probe(withDeployment, withClaim, "timeout: 1s").
		awaitProblem("PersistentVolumeClaim default/claim is still being deleted", "example.com/hold")
	r.probe(withDeployment, withClaim)
	awaitKubectl(t, r.host, "logs -n kube-system job/"+r.installJob(), "waiting for a deletion")
	release()
	assertLacks(t, r.awaitReady().get("pvc", "{.metadata.uid}"), first)
	awaitKubectl(t, r.host, "exec deploy/claim -- touch /data/written")

	hold()
	r.host.Kubectl("delete", "helmchart", r.name, "--wait=false")
	awaitKubectl(t, r.host, "logs -n kube-system job/default.helm-delete-claim", "waiting for a deletion")
	r.awaitProblem("helm-delete-claim")
	release()
	r.host.Kubectl("wait", "helmchart/claim", "--for=delete", "--timeout=90s")
	assertRefused(t, r.host.TryKubectl("get", "pvc", r.name), "not found")
}
