//go:build e2e

package e2e

import (
	"fmt"
	"testing"

	"knarr/test/lab"
)

// testDeferredControllers needs a cluster that has had none of these kinds.
func testDeferredControllers(t *testing.T, host *lab.Host) {
	accounts := func() string { return host.Kubectl("get", "serviceaccounts", "-n", "kube-system", "-o", "name") }
	accountsBefore := accounts()
	queues := func() string { return host.Run("sh", "-c", "knarr kubectl get --raw /metrics | grep ^workqueue_depth") }
	assertLacks(t, queues(), `name="job"`, `name="statefulset"`, `name="resourcequota_primary"`)
	const ask = `curl -sfk --cert $0/client-admin.crt --key $0/client-admin.key "https://127.0.0.1:$1"`
	for path, wanted := range map[string]string{
		"10257/healthz?verbose": "[+]job-controller ok", "10257/configz": "ConcurrentJobSyncs",
		"10257/metrics": "workqueue_depth", "10259/readyz": "ok", "10259/configz": "default-scheduler",
	} {
		assertContains(t, host.Run("sh", "-c", ask, tlsDir, path), wanted)
	}

	host.Kubectl("create", "namespace", "first")
	apply := func(manifest string) {
		host.WriteFile("/tmp/first.yaml", manifest)
		awaitKubectl(t, host, "apply -n first -f /tmp/first.yaml")
	}
	// Nothing but the job controller lets this pod go, although there is no Job.
	const nowhere = "spec: {nodeSelector: {a: b}, containers: [{name: a, image: a}]%s}"
	apply("{apiVersion: v1, kind: Pod, metadata: {name: orphan, finalizers: [batch.kubernetes.io/job-tracking]}, " + fmt.Sprintf(nowhere, "") + "}")
	host.Kubectl("delete", "-n", "first", "pod", "orphan", "--timeout=1m")
	assertContains(t, queues(), `name="job"`)

	template := func(label, more string) string {
		return "template: {metadata: {labels: {app: " + label + "}}, " + fmt.Sprintf(nowhere, more) + "}"
	}
	const ephemeral = ", volumes: [{name: v, ephemeral: {volumeClaimTemplate: {spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}}}}]"
	for _, test := range []struct{ version, kind, body, query, wanted string }{
		{"batch/v1", "Job", "spec: {" + template("job", ", restartPolicy: Never") + "}", "job a -o jsonpath={.status.active}", "1"},
		{"apps/v1", "StatefulSet", "spec: {selector: {matchLabels: {app: set}}, " + template("set", ephemeral) + "}", "pvc -o name", "a-0-v"},
		{"apps/v1", "DaemonSet", "spec: {selector: {matchLabels: {app: ds}}, " + template("ds", "") + "}", "ds a -o jsonpath={.status.observedGeneration}", "1"},
		{"v1", "ReplicationController", "spec: {" + template("rc", "") + "}", "rc a -o jsonpath={.status.replicas}", "1"},
		{"policy/v1", "PodDisruptionBudget", "spec: {minAvailable: 1, selector: {matchLabels: {app: rc}}}", "pdb a -o jsonpath={.status.expectedPods}", "1"},
		{"autoscaling/v2", "HorizontalPodAutoscaler", "spec: {maxReplicas: 3, minReplicas: 2, scaleTargetRef: {apiVersion: v1, kind: ReplicationController, name: a}}", "rc a -o jsonpath={.status.replicas}", "2"},
		{"v1", "ResourceQuota", "spec: {hard: {pods: 9}}", "quota a -o jsonpath={.status.used.pods}", "4"},
		{"v1", "PersistentVolumeClaim", "spec: {storageClassName: none, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}", "events", `"none" not found`},
	} {
		apply(fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {name: a}, %s}", test.version, test.kind, test.body))
		awaitKubectl(t, host, "get -n first "+test.query, test.wanted)
	}

	apply("{apiVersion: v1, kind: Secret, type: kubernetes.io/service-account-token, metadata: {name: a, annotations: {kubernetes.io/service-account.name: default}}}")
	awaitKubectl(t, host, "get -n first secret a -o jsonpath={.data}", `"token"`, `"ca.crt"`)
	apply(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: mistyped}, spec: {validations: [{expression: object.spec.absent > 1}],
  matchConstraints: {resourceRules: [{apiGroups: [apps], apiVersions: [v1], operations: [CREATE], resources: [deployments]}]}}}`)
	awaitKubectl(t, host, "get validatingadmissionpolicy mistyped -o jsonpath={.status}", "undefined field 'absent'")

	host.Kubectl("delete", "-n", "first", "statefulset", "a", "--cascade=foreground", "--timeout=1m")
	assertLacks(t, host.Kubectl("get", "-n", "first", "pods,pvc", "-o", "name"), "a-0")
	host.Kubectl("delete", "namespace", "first", "--timeout=2m")
	assertEqual(t, "the controllers' accounts", accounts(), accountsBefore)
}
