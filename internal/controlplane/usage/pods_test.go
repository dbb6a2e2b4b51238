package usage

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apiserver/pkg/endpoints/request"
	listers "k8s.io/client-go/listers/core/v1"
	stats "k8s.io/kubelet/pkg/apis/stats/v1alpha1"
	"k8s.io/metrics/pkg/apis/metrics"
)

func newPodStorage(t *testing.T) (podStorage, *cluster) {
	c := newCluster(t)
	pod := func(namespace, name, node string) *corev1.Pod {
		c.summary.Pods = append(c.summary.Pods, stats.PodStats{
			PodRef:     stats.PodReference{UID: name},
			Containers: []stats.ContainerStats{container("b", 0, 100, 1e6, 1<<20), container("a", 0, 95, 2e6, 2<<20)},
		})
		meta := metav1.ObjectMeta{Namespace: namespace, Name: name, UID: types.UID(name), Labels: map[string]string{"app": name}}
		return &corev1.Pod{ObjectMeta: meta, Spec: corev1.PodSpec{NodeName: node}}
	}
	static, done, recreated := pod("two", "static", "other"), pod("one", "done", "slow"), pod("one", "recreated", "good")
	static.UID, static.Annotations = "mirror", map[string]string{corev1.MirrorPodAnnotationKey: "static"}
	done.Status.Phase = corev1.PodSucceeded
	recreated.UID = "new"
	pods := newCache(t, pod("one", "web", "good"), pod("one", "db", "other"), pod("one", "pending", ""),
		pod("three", "claimed-by-others", "silent"), static, done, recreated)
	return podStorage{pods: listers.NewPodLister(pods), kubelets: c.kubelets}, c
}

func TestListPods(t *testing.T) {
	for _, test := range []struct {
		namespace   string
		options     internalversion.ListOptions
		pods, asked string
	}{
		{"", internalversion.ListOptions{}, "db web static", "good other"},
		{"two", internalversion.ListOptions{}, "static", "other"},
		{"absent", internalversion.ListOptions{}, "", ""},
		{"", internalversion.ListOptions{LabelSelector: labels.SelectorFromSet(labels.Set{"app": "web"})}, "web", "good"},
		{"", internalversion.ListOptions{FieldSelector: fields.ParseSelectorOrDie("metadata.name=db")}, "db", "other"},
		{"", internalversion.ListOptions{FieldSelector: fields.ParseSelectorOrDie("metadata.namespace!=one")}, "static", "other"},
	} {
		storage, c := newPodStorage(t)
		list, err := storage.List(request.WithNamespace(t.Context(), test.namespace), &test.options)
		if err != nil {
			t.Fatal(err)
		}
		var names []string
		for _, item := range list.(*metrics.PodMetricsList).Items {
			names = append(names, item.Name)
		}
		asked := strings.Join(slices.Sorted(maps.Keys(c.asked)), " ")
		if strings.Join(names, " ") != test.pods || asked != test.asked {
			t.Errorf("%q, %v: got %v from %q", test.namespace, test.options, names, asked)
		}
	}
}

func TestGetPod(t *testing.T) {
	storage, _ := newPodStorage(t)
	ctx := request.WithNamespace(t.Context(), "one")
	for _, name := range []string{"absent", "pending", "static"} {
		if _, err := storage.Get(ctx, name, nil); !apierrors.IsNotFound(err) {
			t.Errorf("%s: got %v", name, err)
		}
	}
	object, err := storage.Get(ctx, "web", nil)
	if err != nil {
		t.Fatal(err)
	}
	if item := object.(*metrics.PodMetrics); item.Timestamp.Unix() != second(95).Unix() || item.Labels["app"] != "web" {
		t.Errorf("got %v", item)
	}
	table, err := storage.ConvertToTable(ctx, object, nil)
	if err != nil || fmt.Sprint(table.Rows[0].Cells) != "[web 3m 3Mi 20s]" {
		t.Errorf("the table is %v: %v", table, err)
	}
}
