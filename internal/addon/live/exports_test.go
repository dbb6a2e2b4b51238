package live

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"knarr/test/edits"
)

func flow(t *testing.T, fields string) []byte {
	t.Helper()
	declared, err := yaml.YAMLToJSON([]byte("{" + fields + "}"))
	if err != nil {
		t.Fatal(err)
	}
	return declared
}

func TestAnExportMeansWhatItsAuthorWrote(t *testing.T) {
	for _, test := range []struct{ kind, exported, written string }{
		{"apps/v1, kind: Deployment", "metadata: {uid: u, annotations: {deployment.kubernetes.io/revision: '3', a: b}}",
			"metadata: {annotations: {a: b}}"},
		{"apps/v1, kind: DaemonSet", "metadata: {annotations: {deprecated.daemonset.template.generation: '3'}}", ""},
		{"v1, kind: Service", "metadata: {finalizers: [service.kubernetes.io/load-balancer-cleanup, " +
			"example.test/mine]}", "metadata: {finalizers: [example.test/mine]}"},
		{"v1, kind: PersistentVolumeClaim", "metadata: {uid: u, annotations: {pv.kubernetes.io/bind-completed: " +
			"'yes', volume.kubernetes.io/selected-node: a}}, spec: {volumeName: v}", "spec: {volumeName: v}"},
		{"v1, kind: PersistentVolume", "spec: {claimRef: {name: c, uid: u, resourceVersion: '1'}}",
			"spec: {claimRef: {name: c}}"},
		{"v1, kind: Secret", "metadata: {annotations: {kubernetes.io/service-account.uid: u}}, data: {token: YQ==, " +
			"ca.crt: YQ==, own: YQ==}", "data: {own: YQ==}"},
		{"v1, kind: Pod",
			"metadata: {deletionTimestamp: '2020-01-01T00:00:00Z'}, spec: {ephemeralContainers: [{name: debug}]}", ""},
		{"rbac.authorization.k8s.io/v1, kind: ClusterRole", "aggregationRule: {}, rules: [{verbs: [get]}]",
			"aggregationRule: {}"},
		{"batch/v1, kind: Job", "spec: {selector: {matchLabels: {controller-uid: u}}, template: {metadata: {labels: " +
			"{controller-uid: u, job-name: j, a: b}}}}", "spec: {template: {metadata: {labels: {a: b}}}}"},
	} {
		head := "apiVersion: " + test.kind + ", "
		if got, want := string(Canonical(flow(t, head+test.exported))), string(Canonical(flow(t,
			head+test.written))); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	for _, deliberate := range []string{
		"apiVersion: v1, kind: PersistentVolumeClaim, metadata: {annotations: " +
			"{volume.kubernetes.io/selected-node: kept}}",
		"apiVersion: v1, kind: Secret, data: {token: kept}",
		"apiVersion: batch/v1, kind: Job, spec: {manualSelector: true, template: {metadata: {labels: " +
			"{controller-uid: kept}}}}",
	} {
		if got := string(Canonical(flow(t, deliberate))); !strings.Contains(got, "kept") {
			t.Errorf("%s became %s", deliberate, got)
		}
	}
}

func TestReferencesStayWhereTheyHold(t *testing.T) {
	const node, owner = "kind: Node, metadata: {name: here}", "kind: Secret, metadata: {name: here}"
	owned := func(name, uid string) string {
		return "kind: ConfigMap, metadata: {name: x, ownerReferences: [{apiVersion: v1, kind: Secret, name: " + name +
			", uid: " + uid + "}]}"
	}
	const service = "kind: Service, metadata: {name: x}, spec: {clusterIP: 10.0.0.1}"
	for _, test := range []struct {
		existing, declared, field string
		stays                     bool
	}{
		{owner, owned("here", "here"), "ownerReferences", true},
		{owner, owned("here", "earlier"), "ownerReferences", false},
		{owner, owned("gone", "gone"), "ownerReferences", false},
		{node, "kind: Pod, metadata: {name: x, uid: u}, spec: {nodeName: here}", "nodeName", true},
		{node, "kind: Pod, metadata: {name: x, uid: u}, spec: {nodeName: gone}", "nodeName", false},
		{node, "kind: Pod, metadata: {name: x}, spec: {nodeName: later}", "nodeName", true},
		{node, "kind: Service, metadata: {name: x, uid: u}, spec: {clusterIP: 10.0.0.2}", "10.0.0.2", true},
		{service, "kind: Service, metadata: {name: x, uid: u}, spec: {clusterIP: 10.0.0.2}", "10.0.0.2", false},
		{service, "kind: Service, metadata: {name: x, uid: u}, spec: {clusterIP: None}", "None", true},
		{service, "kind: Service, metadata: {name: x}, spec: {clusterIP: 10.0.0.2}", "10.0.0.2", true},
	} {
		api := newFakeAPI(t)
		api.apply(t, flow(t, "apiVersion: v1, "+test.existing))
		got, _ := Comparable(api.apply(t, flow(t, "apiVersion: v1, "+test.declared))).MarshalJSON()
		if strings.Contains(string(got), test.field) != test.stays {
			t.Errorf("%s became %s", test.declared, got)
		}
	}
}

func TestAnAutoscalerKeepsItsReplicas(t *testing.T) {
	const plain, other = "spec: {scaleTargetRef: {apiVersion: apps/v1, kind: " +
		"Deployment, name: x}}", "spec: {scaleTargetRef: {apiVersion: apps/v1, kind: StatefulSet, name: x}}"
	toZero := strings.Replace(plain, "{", "{minReplicas: 0, ", 1)
	for _, test := range []struct{ name, autoscaler, scaled, edited, want string }{
		{"unchanged", plain, "5", "replicas: 2", "5"},
		{"edited", plain, "5", "replicas: 3, paused: true", "5"},
		{"removed before any scaling", plain, "2", "paused: true", "2"},
		{"stopped in the file", plain, "5", "replicas: 0", "0"},
		{"stopped by hand", plain, "0", "replicas: 2", "2"},
		{"scaled to zero", toZero, "0", "replicas: 2", "0"},
		{"another's autoscaler", other, "5", "replicas: 2", "2"},
	} {
		t.Run(test.name, func(t *testing.T) {
			api, edited := newFakeAPI(t), declare(t, "Deployment", "spec: {"+test.edited+"}")
			api.apply(t, flow(t,
				"apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: h}, "+test.autoscaler))
			api.apply(t, declare(t, "Deployment", "spec: {replicas: 2}"))
			target, _ := api.locate(t, edited)
			patch := []byte(`{"spec": {"replicas": ` + test.scaled + "}}")
			scaled, err := target.client.Patch(t.Context(), "x", types.MergePatchType, patch,
				metav1.PatchOptions{FieldManager: "other"})
			if err != nil {
				t.Fatal(err)
			}
			preview, err := target.Preview(t.Context(), "app", edited, scaled)
			if err != nil {
				t.Fatal(err)
			}
			for _, got := range []string{edits.Content(preview), edits.Content(api.apply(t, edited)),
				edits.Content(api.apply(t, edited))} {
				if !strings.Contains(got, `"replicas":`+test.want) {
					t.Errorf("got %s, want %s replicas", got, test.want)
				}
			}
		})
	}
}

func TestAKindThatNoCRDCanSupplyNamesTheCause(t *testing.T) {
	api := newFakeAPI(t)
	for _, test := range []struct{ apiVersion, kind, want string }{
		{"apps/v1", "deployment", "write kind: Deployment"},
		{"apps/v1", "Deployments", "write kind: Deployment"},
		{"v1", "Deployment", "write apiVersion: apps/v1"},
		{"Apps/v1", "deployment", "write apiVersion: apps/v1 and kind: Deployment"},
		{"extensions/v1beta1", "Ingress",
			"1.22 removed Ingress from extensions/v1beta1: write apiVersion: networking.k8s.io/v1,"},
		{"batch/v1beta1", "CronJob", "1.25 removed CronJob from batch/v1beta1: write apiVersion: batch/v1,"},
		{"autoscaling/v2beta2", "HorizontalPodAutoscaler", "write apiVersion: autoscaling/v2,"},
		{"apiextensions.k8s.io/v1beta1", "CustomResourceDefinition", "write apiVersion: apiextensions.k8s.io/v1,"},
		{"policy/v1beta1", "PodSecurityPolicy", "Pod Security admission"},
		{"v1", "Gadget", "correct the kind"},
		{"batch/v1", "Job", "switched off"},
	} {
		_, err := api.cluster.Locate(schema.FromAPIVersionAndKind(test.apiVersion, test.kind), "", "x")
		if !IsWrongKind(err) || !strings.Contains(err.Error(), test.want) {
			t.Errorf("%s %s: got %v, want %q", test.apiVersion, test.kind, err, test.want)
		}
	}
	for _, custom := range []string{"example.test/v1", "gateway.networking.k8s.io/v1"} {
		_, err := api.cluster.Locate(schema.FromAPIVersionAndKind(custom, "Ingress"), "", "x")
		if !IsNoKind(err) || IsWrongKind(err) {
			t.Errorf("%s is not waited for: %v", custom, err)
		}
	}
}
