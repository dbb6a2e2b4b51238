package health

import (
	"cmp"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"knarr/internal/addon/live"
)

// newChecker has an API that answers with these bodies by path, and otherwise with an empty list.
func newChecker(t *testing.T, bodies map[string]string) Checker {
	t.Helper()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		body := cmp.Or(bodies[r.URL.RequestURI()], bodies[r.URL.Path], `{"items": []}`)
		_, _ = io.WriteString(w, body)
	}))
	t.Cleanup(server.Close)
	api := &rest.Config{Host: server.URL, QPS: -1}
	cluster, err := live.NewCluster(api)
	if err != nil {
		t.Fatal(err)
	}
	return Checker{Cluster: cluster, Client: kubernetes.NewForConfigOrDie(api)}
}

func TestProblem(t *testing.T) {
	const (
		meta       = "metadata: {name: x, namespace: default, generation: 2}\n"
		deployment = "apiVersion: apps/v1\nkind: Deployment\n" + meta + "spec: {replicas: 2}\n"
		stateful   = "apiVersion: apps/v1\nkind: StatefulSet\n" + meta
		daemons    = "apiVersion: apps/v1\nkind: DaemonSet\n" + meta
		job        = "apiVersion: batch/v1\nkind: Job\n" + meta
		crd        = "apiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\n" + meta
		claim      = "apiVersion: v1\nkind: PersistentVolumeClaim\n" + meta
		custom     = "apiVersion: example.test/v1\nkind: Database\n" + meta
		onDelete   = "spec: {replicas: 2, updateStrategy: {type: OnDelete}}\n"
		partition  = "spec: {replicas: 2, updateStrategy: {rollingUpdate: {partition: 1}}}\n"
	)
	seen := func(fields string) string { return "status: {observedGeneration: 2, " + fields + "}" }
	condition := func(fields string) string { return "status: {conditions: [{" + fields + "}]}" }
	checker := newChecker(t, nil)
	for _, test := range []struct{ name, object, want string }{
		{"new Deployment", deployment, "its controller has not seen the change yet"},
		{"rolled out", deployment + seen("replicas: 2, updatedReplicas: 2, availableReplicas: 2"), ""},
		{"starting", deployment + seen("availableReplicas: 1"), "1 of 2 pods are available"},
		{"updating", deployment + seen("updatedReplicas: 1, availableReplicas: 2"), "1 of 2 pods are up to date"},
		{"old pods", deployment + seen("replicas: 3, updatedReplicas: 2, availableReplicas: 2"),
			"old pods are still running"},
		{"deadline", deployment + seen("conditions: [{reason: ProgressDeadlineExceeded}]"),
			"its progress deadline has passed; 0 of 2 pods are available"},
		{"quota", deployment + seen("conditions: [{type: ReplicaFailure, status: 'True', message: quota}]"),
			"0 of 2 pods are available: quota"},
		{"OnDelete with no pods", stateful + onDelete + seen("replicas: 2"), "0 of 2 pods are available"},
		{"OnDelete with old pods", stateful + onDelete + seen("availableReplicas: 2"), ""},
		{"partition", stateful + partition + seen("availableReplicas: 2, updatedReplicas: 1"), ""},
		{"DaemonSet updating", daemons + seen("desiredNumberScheduled: 2, numberAvailable: 2"),
			"0 of 2 pods are up to date"},
		{"DaemonSet OnDelete", daemons + onDelete + seen("desiredNumberScheduled: 2, numberAvailable: 2"), ""},
		{"DaemonSet with no node", daemons + seen("desiredNumberScheduled: 0"), "no node is ready for its pods yet"},
		{"running Job", job + "status: {startTime: '2026-01-01T00:00:00Z', active: 1}", "it has not completed"},
		{"complete Job", job + condition("type: Complete, status: 'True'"), ""},
		{"suspended Job", job + condition("type: Suspended, status: 'True'"), ""},
		{"failed Job", job + condition("type: Failed, status: 'True', reason: Limit, message: no retries"),
			"it failed (Limit: no retries)"},
		{"new CRD", crd + "status: {conditions: null}", "it is not established yet"},
		{"established CRD", crd + condition("type: Established, status: 'True'"), ""},
		{"clashing CRD", crd + condition("type: NamesAccepted, status: 'False', message: taken"),
			"its names were refused: taken"},
		{"claim that waits for a pod", claim + "status: {phase: Pending}", ""},
		{"bare Pod", "apiVersion: v1\nkind: Pod\n" + condition("type: Ready, status: 'False'"), ""},
		{"custom with no status", custom, ""},
		{"custom and ready", custom + condition("type: Ready, status: 'True'"), ""},
		{"custom and not ready", custom + condition("type: Ready, status: 'False', message: no disk"), "no disk"},
		{"custom with only a reason", custom + condition("type: Stalled, status: 'True', reason: Full"), "Full"},
		{"custom with no words", custom + condition("type: Ready, status: Unknown"),
			"its controller reports that it is not ready"},
		{"custom and edited", custom + "status: {observedGeneration: 1}",
			"Database generation is 2, but latest observed generation is 1"},
		{"custom with other conventions", custom + "status: {observedGeneration: abc}", ""},
	} {
		t.Run(test.name, func(t *testing.T) {
			got, err := checker.Problem(t.Context(), object(t, test.object))
			if got != test.want || err != nil {
				t.Errorf("got %q and %v, want %q", got, err, test.want)
			}
		})
	}
}

func TestChartWaitsForSelectedWorkloadsAndNamesTheirPod(t *testing.T) {
	checker := newChecker(t, map[string]string{
		"/apis/apps/v1": `{"resources": [{"name": "deployments", "kind": "Deployment", "namespaced": true}]}`,
		"/apis/apps/v1/namespaces/shop/deployments?labelSelector=tier%3Ddb&timeout=1m0s": `{
			"apiVersion": "apps/v1", "kind": "DeploymentList", "items": [{
			"metadata": {"name": "db", "namespace": "shop"},
			"spec": {"replicas": 1, "selector": {"matchLabels": {"app": "db"}}}}]}`,
		"/api/v1/namespaces/shop/pods?labelSelector=app%3Ddb": `{"items": [{"metadata": {"name": "db-1"},
			"status": {"conditions": [{"type": "PodScheduled", "status": "False", "message": "no room"}]}}]}`,
	})
	chart := object(t, "metadata: {annotations: {knarr.io/wait-for: tier=db}}\nspec: {targetNamespace: shop}")
	const want = "Deployment db: 0 of 1 pods are available: pod db-1: cannot be scheduled: no room"
	if got, err := checker.selectedWorkloads(t.Context(), chart); got != want || err != nil {
		t.Errorf("got %q and %v, want %q", got, err, want)
	}
}
