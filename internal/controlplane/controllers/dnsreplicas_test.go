package controllers

import (
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
)

func readyNode(name string) *corev1.Node {
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"os": "linux"}},
		Status: corev1.NodeStatus{
			Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
		},
	}
}

func TestWanted(t *testing.T) {
	spec := corev1.PodSpec{
		NodeSelector: map[string]string{"os": "linux"},
		Tolerations:  []corev1.Toleration{{Key: "tolerated", Operator: corev1.TolerationOpExists}},
	}
	taint := func(key string, effect corev1.TaintEffect) func(*corev1.Node) {
		return func(node *corev1.Node) { node.Spec.Taints = []corev1.Taint{{Key: key, Effect: effect}} }
	}
	kill := func(node *corev1.Node) { node.Status.Conditions[0].Status = corev1.ConditionUnknown }
	cordon := func(node *corev1.Node) { node.Spec.Unschedulable = true }
	onSecond := corev1.PodSpec{NodeName: "second"}
	for _, test := range []struct {
		name   string
		change func(*corev1.Node)
		pod    corev1.Pod
		want   int32
	}{
		{"a tolerated taint", taint("tolerated", corev1.TaintEffectNoExecute), corev1.Pod{}, 2},
		{"a soft taint", taint("other", corev1.TaintEffectPreferNoSchedule), corev1.Pod{}, 2},
		{"a hard taint", taint("other", corev1.TaintEffectNoSchedule), corev1.Pod{}, 1},
		{"another system", func(node *corev1.Node) { node.Labels = nil }, corev1.Pod{}, 1},
		{"never reported", func(node *corev1.Node) { node.Status.Conditions = nil }, corev1.Pod{}, 1},
		{"cordoned", cordon, corev1.Pod{Spec: onSecond}, 2},
		{"drained", cordon, corev1.Pod{}, 1},
		{"dead", kill, corev1.Pod{Spec: onSecond}, 2},
		{
			"dead and evicted", kill,
			corev1.Pod{Spec: onSecond, ObjectMeta: metav1.ObjectMeta{DeletionTimestamp: new(metav1.Now())}}, 1,
		},
		{"shut down", kill, corev1.Pod{Spec: onSecond, Status: corev1.PodStatus{Phase: corev1.PodSucceeded}}, 1},
	} {
		second := readyNode("second")
		test.change(second)
		if got := wanted(spec, []*corev1.Node{readyNode("first"), second}, []*corev1.Pod{&test.pod}); got != test.want {
			t.Errorf("%s: got %d replicas, want %d", test.name, got, test.want)
		}
	}
	if got := wanted(spec, nil, nil); got != 1 {
		t.Errorf("with no node: got %d replicas, want 1", got)
	}
}

func TestScaleOverridesOnlyTheDefaultCount(t *testing.T) {
	for current, want := range map[int32]string{0: "left", 1: "forced", 2: "offered", 3: "left"} {
		got, client := "left", &fake.Clientset{}
		client.AddReactor("patch", "deployments", func(action clienttesting.Action) (bool, runtime.Object, error) {
			if *action.(clienttesting.PatchActionImpl).PatchOptions.Force {
				got = "forced"
				return true, &appsv1.Deployment{}, nil
			}
			got = "offered"
			return true, nil, apierrors.NewApplyConflict(nil, "the user owns the count")
		})
		err := scale(t.Context(), client, &appsv1.Deployment{Spec: appsv1.DeploymentSpec{Replicas: &current}}, 3)
		if err != nil || got != want {
			t.Errorf("from %d replicas: got %s, %v; want %s", current, got, err, want)
		}
	}
}
