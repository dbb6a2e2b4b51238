package live

import (
	"context"
	"fmt"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	k3sv1 "knarr/pkg/apis/k3s/v1"
)

// keepAutoscaledReplicas takes a change of spec.replicas out of the step, if an
// autoscaler is in charge of that number.
func (t Target) keepAutoscaledReplicas(ctx context.Context, step edit) error {
	running, scalable, _ := unstructured.NestedInt64(step.current.Object, "spec", "replicas")
	wanted, declared, _ := unstructured.NestedInt64(step.desired.Object, "spec", "replicas")
	resets := !declared && step.owners.applied.Has(fieldpath.MakePathOrDie("spec", "replicas"))
	changes := declared && wanted != running
	if !scalable || t.Namespace == "" || !resets && !changes {
		return nil
	}
	autoscaler, err := t.autoscaler(ctx)
	if err != nil {
		return fmt.Errorf("look for its autoscaler: %w", err)
	}
	// Zero replicas is how a person stops a workload, and its autoscaler with it.
	stopped := running == 0 || declared && wanted == 0
	if autoscaler == nil || stopped && !scalesToZero(autoscaler) {
		return nil
	}
	return unstructured.SetNestedField(step.desired.Object, running, "spec", "replicas")
}

// scalesToZero includes autoscalers that an operator made, since KEDA takes that last step itself.
func scalesToZero(autoscaler *autoscalingv2.HorizontalPodAutoscaler) bool {
	least := autoscaler.Spec.MinReplicas
	return least != nil && *least == 0 || metav1.GetControllerOf(autoscaler) != nil
}

// autoscaler returns the one that scales the object, or nil.
func (t Target) autoscaler(ctx context.Context) (*autoscalingv2.HorizontalPodAutoscaler, error) {
	resource := autoscalingv2.SchemeGroupVersion.WithResource("horizontalpodautoscalers")
	listed, err := t.cluster.dynamic.Resource(resource).Namespace(t.Namespace).List(ctx, metav1.ListOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	for _, item := range listed.Items {
		var autoscaler autoscalingv2.HorizontalPodAutoscaler
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(item.Object, &autoscaler); err != nil {
			return nil, err
		}
		scaled := autoscaler.Spec.ScaleTargetRef
		target := k3sv1.ObjectReference{
			APIVersion: scaled.APIVersion, Kind: scaled.Kind, Namespace: t.Namespace, Name: scaled.Name,
		}
		if target.Key() == t.Key() {
			return &autoscaler, nil
		}
	}
	return nil, nil
}
