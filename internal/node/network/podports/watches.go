package podports

import (
	"context"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"knarr/internal/base/kubeclient"
)

// watches follow this node's pods and all Services.
type watches struct{ pods, services cache.SharedInformer }

func onNode(name string) string { return fields.OneTermEqualSelector("spec.nodeName", name).String() }

func startWatches(ctx context.Context, client kubernetes.Interface, node string, changed func()) (*watches, error) {
	w := &watches{
		pods: coreinformers.NewFilteredPodInformer(client, metav1.NamespaceAll, 0, nil,
			func(options *metav1.ListOptions) { options.FieldSelector = onNode(node) }),
		services: coreinformers.NewServiceInformer(client, metav1.NamespaceAll, 0, nil),
	}
	return w, kubeclient.Follow(ctx, trim, changed, w.pods, w.services)
}

func (w *watches) synced() bool { return w.pods.HasSynced() && w.services.HasSynced() }

func (w *watches) objects() ([]*corev1.Pod, []*corev1.Service) {
	return kubeclient.Cached[*corev1.Pod](w.pods.GetStore()), kubeclient.Cached[*corev1.Service](w.services.GetStore())
}

// trim drops the bulk of what is cached.
func trim(object any) (any, error) {
	if meta, hasMeta := object.(metav1.Object); hasMeta {
		meta.SetManagedFields(nil)
		read := []string{ownAnnotation, antreaServiceOptIn, antreaPortsAnnotation, corev1.MirrorPodAnnotationKey}
		maps.DeleteFunc(meta.GetAnnotations(), func(key, _ string) bool { return !slices.Contains(read, key) })
	}
	if pod, isPod := object.(*corev1.Pod); isPod {
		containers := []corev1.Container{{Ports: kubeclient.ContainerPorts(pod)}}
		pod.Spec = corev1.PodSpec{HostNetwork: pod.Spec.HostNetwork, Containers: containers}
		pod.Status = corev1.PodStatus{Phase: pod.Status.Phase, PodIPs: pod.Status.PodIPs}
	}
	return object, nil
}
