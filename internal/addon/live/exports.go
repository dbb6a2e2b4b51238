package live

import (
	"context"
	"errors"
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	k3sv1 "knarr/pkg/apis/k3s/v1"
)

// A file saved from `kubectl get -o yaml` also holds what a cluster wrote about
// one instance of the object. Applying that would fight this cluster's controllers.

// isExport tells a saved object from a written one, whose author means every field.
func isExport(object *Object) bool {
	return object.GetUID() != "" || object.GetResourceVersion() != ""
}

func isControllerAnnotation(key string) bool {
	return hasAnyPrefix(key,
		"deployment.kubernetes.io/", "deprecated.daemonset.template.generation", "batch.kubernetes.io/job-tracking",
		"autoscaling.alpha.kubernetes.io/conditions", "autoscaling.alpha.kubernetes.io/current-metrics",
		"pv.kubernetes.io/bind-completed", "pv.kubernetes.io/bound-by-controller",
		"volume.kubernetes.io/storage-provisioner", "volume.beta.kubernetes.io/storage-provisioner",
		corev1.LastAppliedConfigAnnotation, corev1.ServiceAccountUIDKey, "control-plane.alpha.kubernetes.io/leader",
		"field.cattle.io/publicEndpoints", "cattle.io/status",
		"metallb.io/ip-allocated-from-pool", "metallb.universe.tf/ip-allocated-from-pool",
		"cni.projectcalico.org/podIP", "cni.projectcalico.org/containerID", "k8s.v1.cni.cncf.io/network-status")
}

// isControllerFinalizer names those that a controller adds for itself. Where it
// does not run, they would keep the object for ever.
func isControllerFinalizer(name string) bool {
	return hasAnyPrefix(name,
		"kubernetes.io/pv", "service.kubernetes.io/load-balancer-cleanup", batchv1.JobTrackingFinalizer,
		"external-provisioner.volume.kubernetes.io/", "external-attacher/",
		"wrangler.cattle.io/", "controller.cattle.io/")
}

func hasAnyPrefix(text string, prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(text, prefix) })
}

// dropInstanceFields removes what is wrong for a new instance in any cluster.
func dropInstanceFields(object *Object) {
	remove := func(path ...string) { unstructured.RemoveNestedField(object.Object, path...) }
	annotations := object.GetAnnotations()
	switch object.GroupVersionKind().GroupKind().String() {
	case "Job.batch":
		dropGeneratedSelector(object)
	case "Pod":
		remove("spec", "ephemeralContainers")
	case "PersistentVolume":
		// With another claim's UID it counts as released, and may be deleted with its data.
		remove("spec", "claimRef", "uid")
		remove("spec", "claimRef", "resourceVersion")
	case "PersistentVolumeClaim":
		if isExport(object) {
			remove("metadata", "annotations", "volume.kubernetes.io/selected-node")
		}
	case "Secret":
		if annotations[corev1.ServiceAccountUIDKey] != "" {
			remove("data", corev1.ServiceAccountTokenKey)
			remove("data", corev1.ServiceAccountRootCAKey)
			remove("data", corev1.ServiceAccountNamespaceKey)
			remove("metadata", "labels", "kubernetes.io/legacy-token-last-used")
			remove("metadata", "labels", "kubernetes.io/legacy-token-invalid-since")
		}
	case "ClusterRole.rbac.authorization.k8s.io":
		if object.Object["aggregationRule"] != nil {
			remove("rules")
		}
	}
	for key := range annotations {
		if isControllerAnnotation(key) {
			remove("metadata", "annotations", key)
		}
	}
	if finalizers := object.GetFinalizers(); len(finalizers) > 0 {
		object.SetFinalizers(slices.DeleteFunc(finalizers, isControllerFinalizer))
	}
	for _, field := range []string{
		"resourceVersion", "uid", "generation", "creationTimestamp", "managedFields", "selfLink",
		"deletionTimestamp", "deletionGracePeriodSeconds",
	} {
		remove("metadata", field)
	}
}

// dropGeneratedSelector removes what the API derives from a Job's UID and name.
func dropGeneratedSelector(job *Object) {
	manual, _, _ := unstructured.NestedBool(job.Object, "spec", "manualSelector")
	labels, _, _ := unstructured.NestedStringMap(job.Object, "spec", "template", "metadata", "labels")
	if manual || labels[batchv1.ControllerUidLabel] == "" && labels["controller-uid"] == "" {
		return
	}
	unstructured.RemoveNestedField(job.Object, "spec", "selector")
	for _, label := range []string{batchv1.ControllerUidLabel, batchv1.JobNameLabel, "controller-uid", "job-name"} {
		unstructured.RemoveNestedField(job.Object, "metadata", "labels", label)
		unstructured.RemoveNestedField(job.Object, "spec", "template", "metadata", "labels", label)
	}
}

// dropStaleReferences removes the owners, node and address that do not hold in this cluster.
func (t Target) dropStaleReferences(ctx context.Context, desired, current *Object, exported bool) error {
	switch {
	case !exported:
	case t.isCore("Service"):
		if current != nil && specText(current, "clusterIP") != specText(desired, "clusterIP") {
			dropClusterIP(desired)
		}
	case t.isCore("Pod"):
		if err := t.dropStaleNode(ctx, desired, current); err != nil {
			return err
		}
	}
	return t.dropStaleOwners(ctx, desired)
}

// dropStaleOwners keeps the garbage collector from deleting the object at once.
func (t Target) dropStaleOwners(ctx context.Context, desired *Object) error {
	declared := desired.GetOwnerReferences()
	var kept []metav1.OwnerReference
	for _, owner := range declared {
		if owner.UID == "" || owner.Name == "" || owner.Kind == "" || owner.APIVersion == "" {
			// The API says what it lacks.
			return nil
		}
		found, err := t.cluster.findOwner(ctx, t.Namespace, owner)
		if err != nil {
			return err
		}
		if found != nil {
			kept = append(kept, owner)
		}
	}
	if len(kept) < len(declared) {
		desired.SetOwnerReferences(kept)
	}
	return nil
}

// dropStaleNode lets the scheduler place a pod, which would be deleted for being on no known node.
func (t Target) dropStaleNode(ctx context.Context, desired, current *Object) error {
	name := specText(desired, "nodeName")
	holds := current != nil && specText(current, "nodeName") == name
	if current == nil && name != "" {
		_, node, err := t.cluster.Find(ctx, k3sv1.ObjectReference{APIVersion: "v1", Kind: "Node", Name: name})
		if err != nil {
			return err
		}
		holds = node != nil
	}
	if !holds {
		unstructured.RemoveNestedField(desired.Object, "spec", "nodeName")
	}
	return nil
}

// dropClusterIP leaves the choice of address to the API. Being headless is the author's choice.
func dropClusterIP(service *Object) {
	if specText(service, "clusterIP") != corev1.ClusterIPNone {
		unstructured.RemoveNestedField(service.Object, "spec", "clusterIP")
		unstructured.RemoveNestedField(service.Object, "spec", "clusterIPs")
	}
}

// isClusterIPRefused reports whether a Service's address is taken or out of range.
func isClusterIPRefused(err error) bool {
	var status *apierrors.StatusError
	return errors.As(err, &status) && status.ErrStatus.Details != nil &&
		slices.ContainsFunc(status.ErrStatus.Details.Causes, func(cause metav1.StatusCause) bool {
			return strings.HasPrefix(cause.Field, "spec.clusterIP")
		})
}

func (t Target) isCore(kind string) bool { return t.Resource.Group == "" && t.Kind == kind }

func specText(object *Object, field string) string {
	text, _, _ := unstructured.NestedString(object.Object, "spec", field)
	return text
}
