package servicelb

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"knarr/internal/base/kubeclient"
	"knarr/internal/protocol/balanced"
)

// cleanupFinalizer is on Services that were exported or restored from k3s or a cloud.
const cleanupFinalizer = "service.kubernetes.io/load-balancer-cleanup"

// awaitsCleanup reports whether a Service's deletion waits for a controller that
// is not there. The Service may have changed its type since it got the finalizer.
func awaitsCleanup(s *corev1.Service) bool {
	return s.DeletionTimestamp != nil && slices.Contains(s.Finalizers, cleanupFinalizer) &&
		(balanced.IsOurs(s) || s.Spec.Type != corev1.ServiceTypeLoadBalancer)
}

func (w writer) removeFinalizer(ctx context.Context, service *corev1.Service) error {
	patch := []byte(`{"metadata":{"$deleteFromPrimitiveList/finalizers":["` + cleanupFinalizer + `"]}}`)
	_, err := w.client.CoreV1().Services(service.Namespace).
		Patch(ctx, service.Name, types.StrategicMergePatchType, patch, metav1.PatchOptions{})
	return kubeclient.IgnoreNotFound(err)
}
