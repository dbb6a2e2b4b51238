package live

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"knarr/internal/addon/source"
	k3sv1 "knarr/pkg/apis/k3s/v1"
)

func goesWhenEmpty(object *Object) bool {
	return object.GetAPIVersion() == "v1" && object.GetKind() == "Namespace" &&
		object.GetAnnotations()[k3sv1.PruneAnnotation] == k3sv1.PruneWhenEmpty
}

// wasCreatedByDeployer tells a Namespace that an Addon made from one that it adopted. The
// API adds a label to each new Namespace, and records the creator as that label's manager.
func wasCreatedByDeployer(namespace *Object) bool {
	label := fieldpath.MakePathOrDie("metadata", "labels", corev1.LabelMetadataName)
	owners, err := ownershipOf(namespace.GetManagedFields())
	return err == nil && slices.ContainsFunc(owners.others, func(h holder) bool {
		return h.entry.Manager == fieldManager && h.fields.Has(label)
	})
}

// namespaceLoss names something that is still in a namespace, of any kind and from any source.
func (l *LossChecker) namespaceLoss(ctx context.Context, namespace string) (string, error) {
	served, err := discovery.ServerPreferredNamespacedResources(l.cluster.discovery)
	if err != nil {
		return "", fmt.Errorf("find out whether it is empty: %w", err)
	}
	// The order decides which object is named, and a message must not change from one pass to the next.
	slices.SortFunc(served, func(a, b *metav1.APIResourceList) int {
		return strings.Compare(b.GroupVersion, a.GroupVersion)
	})
	for _, group := range discovery.FilteredBy(discovery.SupportsAllVerbs{Verbs: []string{"list", "delete"}}, served) {
		slices.SortFunc(group.APIResources, func(a, b metav1.APIResource) int { return strings.Compare(a.Name, b.Name) })
		for _, resource := range group.APIResources {
			kind := schema.FromAPIVersionAndKind(group.GroupVersion, resource.Kind)
			if kind.Kind == "Event" && IsBuiltInGroup(kind.Group) {
				continue
			}
			client := l.cluster.metadata.Resource(kind.GroupVersion().WithResource(resource.Name)).Namespace(namespace)
			list, err := client.List(ctx, metav1.ListOptions{})
			if err != nil {
				return "", fmt.Errorf("find out whether it is empty: %w", err)
			}
			for _, object := range list.Items {
				if !l.cleared[object.UID] && !goesByItself(kind.GroupKind(), &object) {
					name := k3sv1.ObjectReference{Kind: kind.Kind, Namespace: namespace, Name: object.Name}
					return "loses " + name.String(), nil
				}
			}
		}
	}
	return "", nil
}

// goesByItself reports whether an object is being deleted, or is one that a controller makes.
// That controller's own object counts in its place.
func goesByItself(kind schema.GroupKind, object metav1.Object) bool {
	return object.GetDeletionTimestamp() != nil || source.MakerOf(kind, object) != "" ||
		kind.String() == "ServiceAccount" && object.GetName() == "default"
}
