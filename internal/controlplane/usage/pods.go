package usage

import (
	"cmp"
	"context"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/endpoints/request"
	quota "k8s.io/apiserver/pkg/quota/v1"
	listers "k8s.io/client-go/listers/core/v1"
	"k8s.io/metrics/pkg/apis/metrics"

	"knarr/internal/base/kubeclient"
)

// podStorage serves PodMetrics.
type podStorage struct {
	pods     listers.PodLister
	kubelets *kubelets
}

func (podStorage) New() runtime.Object     { return &metrics.PodMetrics{} }
func (podStorage) NewList() runtime.Object { return &metrics.PodMetricsList{} }
func (podStorage) NamespaceScoped() bool   { return true }
func (podStorage) Destroy()                {}

// GetSingularName leaves it to clients, which then use the kind.
func (podStorage) GetSingularName() string { return "" }

func (s podStorage) Get(ctx context.Context, name string, _ *metav1.GetOptions) (runtime.Object, error) {
	namespace := request.NamespaceValue(ctx)
	pod, err := s.pods.Pods(namespace).Get(name)
	if err != nil {
		return nil, err
	}
	found := s.measure(ctx, []*corev1.Pod{pod})
	if len(found) == 0 {
		return nil, apierrors.NewNotFound(metrics.Resource("podmetrics"), namespace+"/"+name)
	}
	return &found[0], nil
}

func (s podStorage) List(ctx context.Context, options *internalversion.ListOptions) (runtime.Object, error) {
	pods, err := s.pods.Pods(request.NamespaceValue(ctx)).List(labels.Everything())
	if err != nil {
		return nil, err
	}
	return &metrics.PodMetricsList{Items: s.measure(ctx, selected(pods, options))}, nil
}

// measure reads only the nodes of these pods, and believes each only about its own.
func (s podStorage) measure(ctx context.Context, pods []*corev1.Pod) []metrics.PodMetrics {
	nodes := sets.New[string]()
	for _, pod := range pods {
		if mayRun(pod) {
			nodes.Insert(pod.Spec.NodeName)
		}
	}
	results := s.kubelets.read(ctx, nodes.UnsortedList())
	measured := []metrics.PodMetrics{}
	for _, pod := range pods {
		// The kubelet knows a static pod by another UID than the API does.
		uid := cmp.Or(types.UID(pod.Annotations[corev1.MirrorPodAnnotationKey]), pod.UID)
		if containers := results[pod.Spec.NodeName].pods[uid]; mayRun(pod) && len(containers) > 0 {
			measured = append(measured, podMetrics(pod, containers))
		}
	}
	return measured
}

func mayRun(pod *corev1.Pod) bool {
	return pod.Spec.NodeName != "" && !kubeclient.PodHasEnded(pod)
}

// podMetrics takes its time from the oldest sample, by which an autoscaler judges whether the pod was ready.
func podMetrics(pod *corev1.Pod, containers []containerSample) metrics.PodMetrics {
	item, oldest := metrics.PodMetrics{ObjectMeta: metaOf(pod)}, containers[0]
	for _, container := range containers {
		item.Containers = append(item.Containers, metrics.ContainerMetrics{Name: container.name, Usage: container.usage()})
		if container.at.Before(oldest.at) {
			oldest = container
		}
	}
	item.Timestamp, item.Window = metav1.NewTime(oldest.at), metav1.Duration{Duration: oldest.window}
	return item
}

func (podStorage) ConvertToTable(_ context.Context, object, _ runtime.Object) (*metav1.Table, error) {
	var items []metrics.PodMetrics
	switch object := object.(type) {
	case *metrics.PodMetrics:
		items = append(items, *object)
	case *metrics.PodMetricsList:
		items = object.Items
	}
	table := newTable()
	for _, item := range items {
		var total corev1.ResourceList
		for _, container := range item.Containers {
			total = quota.Add(total, container.Usage)
		}
		table.Rows = append(table.Rows, newRow(&item, item.Name, total, item.Window))
	}
	return table, nil
}
