package netpol

import (
	"context"
	"errors"
	"log/slog"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"knarr/internal/base/kubeclient"
	"knarr/internal/node/network/localpods"
)

// LivePods selects those with an address of their own. A finished pod's status
// still shows an address that may be another's by now.
const LivePods = "spec.hostNetwork=false,status.phase!=Succeeded,status.phase!=Failed"

// objects are what the API says.
type objects struct {
	policies   []*networkingv1.NetworkPolicy
	pods       []*corev1.Pod
	namespaces []*corev1.Namespace
}

// workloads follows what policies refer to.
type workloads struct {
	pods, namespaces cache.SharedInformer
	stop             context.CancelFunc
}

func watchWorkloads(
	ctx context.Context, log *slog.Logger, client kubernetes.Interface, changed func(),
) (*workloads, error) {
	w := &workloads{
		pods: coreinformers.NewFilteredPodInformer(client, "", 0, nil, func(o *metav1.ListOptions) {
			o.FieldSelector = LivePods
		}),
		namespaces: coreinformers.NewNamespaceInformer(client, 0, nil),
	}
	ctx, w.stop = context.WithCancel(ctx)
	localpods.Watch(ctx, log, changed)
	if err := errors.Join(follow(ctx, w.pods, changed), follow(ctx, w.namespaces, changed)); err != nil {
		w.stop()
		return nil, err
	}
	return w, nil
}

func (w *workloads) synced() bool { return w.pods.HasSynced() && w.namespaces.HasSynced() }

func (w *workloads) objects(policies cache.SharedInformer) objects {
	return objects{
		pods:       kubeclient.Cached[*corev1.Pod](w.pods.GetStore()),
		namespaces: kubeclient.Cached[*corev1.Namespace](w.namespaces.GetStore()),
		// Read last, so that they are no older than the pods.
		policies: kubeclient.Cached[*networkingv1.NetworkPolicy](policies.GetStore()),
	}
}

// follow runs an informer that keeps, and reports changes of, only what matters.
func follow(ctx context.Context, informer cache.SharedInformer, changed func()) error {
	if err := informer.SetTransform(trim); err != nil {
		return err
	}
	_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(any) { changed() },
		DeleteFunc: func(any) { changed() },
		UpdateFunc: func(before, after any) {
			if !reflect.DeepEqual(trimmed(before, ""), trimmed(after, "")) {
				changed()
			}
		},
	})
	if err == nil {
		go informer.RunWithContext(ctx)
	}
	return err
}

func trim(object any) (any, error) {
	if meta, ok := object.(metav1.Object); ok {
		return trimmed(object, meta.GetResourceVersion()), nil
	}
	return object, nil
}

// trimmed copies the fields that rules depend on.
func trimmed(object any, version string) any {
	meta := func(m metav1.ObjectMeta) metav1.ObjectMeta {
		return metav1.ObjectMeta{
			Namespace: m.Namespace, Name: m.Name, UID: m.UID, Labels: m.Labels, ResourceVersion: version,
		}
	}
	switch object := object.(type) {
	case *networkingv1.NetworkPolicy:
		return &networkingv1.NetworkPolicy{ObjectMeta: meta(object.ObjectMeta), Spec: object.Spec}
	case *corev1.Namespace:
		return &corev1.Namespace{ObjectMeta: meta(object.ObjectMeta)}
	case *corev1.Pod:
		kept := &corev1.Pod{ObjectMeta: meta(object.ObjectMeta)}
		kept.UID, kept.Status.PodIPs = kubeclient.RuntimeUID(object), object.Status.PodIPs
		if ports := namedPorts(object); len(ports) > 0 {
			kept.Spec.Containers = []corev1.Container{{Ports: ports}}
		}
		return kept
	}
	return object
}

func namedPorts(pod *corev1.Pod) []corev1.ContainerPort {
	return slices.DeleteFunc(kubeclient.ContainerPorts(pod), func(p corev1.ContainerPort) bool { return p.Name == "" })
}
