package live

import (
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/scheme"

	k3sv1 "knarr/pkg/apis/k3s/v1"
)

// dataKinds are those whose objects may hold data themselves.
func dataKinds() []schema.GroupVersionKind {
	return []schema.GroupVersionKind{
		{Version: "v1", Kind: "PersistentVolumeClaim"},
		{Version: "v1", Kind: "PersistentVolume"},
		{Version: "v1", Kind: "Namespace"},
		{Group: "apps", Version: "v1", Kind: "StatefulSet"},
		{Group: "apiextensions.k8s.io", Version: "v1", Kind: "CustomResourceDefinition"},
		{Group: "helm.cattle.io", Version: "v1", Kind: "HelmChart"},
		{Group: "snapshot.storage.k8s.io", Version: "v1", Kind: "VolumeSnapshot"},
		{Group: "snapshot.storage.k8s.io", Version: "v1", Kind: "VolumeSnapshotContent"},
	}
}

// LossChecker finds what deleting objects would lose. It remembers who owns what,
// so it serves for one round of deletions only.
type LossChecker struct {
	cluster *Cluster
	// dependents names, for each namespace looked at, an object with data that
	// the garbage collector would delete after each owner.
	dependents map[string]map[types.UID]string
	// cleared holds the objects that may go in this round. A preview leaves them in their namespace.
	cleared map[types.UID]bool
}

// NewLossChecker returns one for a new round of deletions.
func (c *Cluster) NewLossChecker() *LossChecker {
	return &LossChecker{cluster: c, dependents: map[string]map[types.UID]string{}, cleared: map[types.UID]bool{}}
}

// Loss says how deleting an object loses data, as in "deleting it ...". It is
// empty if nothing is lost, or if the object has opted in.
func (l *LossChecker) Loss(ctx context.Context, object *Object) (string, error) {
	loss, err := l.find(ctx, object)
	l.cleared[object.GetUID()] = loss == "" && err == nil
	return loss, err
}

func (l *LossChecker) find(ctx context.Context, object *Object) (string, error) {
	if optedIn(object.GetAnnotations()) {
		return "", nil
	}
	if goesWhenEmpty(object) {
		return l.namespaceLoss(ctx, object.GetName())
	}
	if loss := ownLoss(object); loss != "" {
		return loss, nil
	}
	namespace := object.GetNamespace()
	if l.dependents[namespace] == nil {
		dependents, err := l.cluster.dataByOwner(ctx, namespace)
		if err != nil {
			return "", fmt.Errorf("find out whether it owns data: %w", err)
		}
		l.dependents[namespace] = dependents
	}
	if dependent := l.dependents[namespace][object.GetUID()]; dependent != "" {
		return "loses the data of " + dependent + ", which it owns", nil
	}
	if finalizer := operatorFinalizer(object); finalizer != "" {
		return "may lose data, since its controller then cleans up after it (finalizer " + finalizer + ")", nil
	}
	return "", nil
}

func optedIn(annotations map[string]string) bool { return annotations[k3sv1.PruneAnnotation] == "true" }

func ownLoss(object *Object) string {
	kind := object.GroupVersionKind().GroupKind()
	isKind := func(data schema.GroupVersionKind) bool { return data.GroupKind() == kind }
	if !slices.ContainsFunc(dataKinds(), isKind) {
		return ""
	}
	if kind.Kind != "StatefulSet" {
		return "loses data"
	}
	// Its claims name it as their owner only after a while.
	policy, _, _ := unstructured.NestedString(object.Object,
		"spec", "persistentVolumeClaimRetentionPolicy", "whenDeleted")
	templates, _, _ := unstructured.NestedSlice(object.Object, "spec", "volumeClaimTemplates")
	if policy == "Delete" && len(templates) > 0 {
		return "loses the data of its claims (whenDeleted: Delete)"
	}
	return ""
}

// operatorFinalizer returns a finalizer of a custom resource. It is the only
// sign of an operator that deletes volumes or a database without owning them.
func operatorFinalizer(object *Object) string {
	if scheme.Scheme.Recognizes(object.GroupVersionKind()) {
		return ""
	}
	for _, finalizer := range object.GetFinalizers() {
		if finalizer != metav1.FinalizerOrphanDependents && finalizer != metav1.FinalizerDeleteDependents {
			return finalizer
		}
	}
	return ""
}

// dataByOwner looks in one namespace. With none it looks everywhere, since a
// cluster-wide object can own anything.
func (c *Cluster) dataByOwner(ctx context.Context, namespace string) (map[types.UID]string, error) {
	dependents := map[types.UID]string{}
	for _, kind := range dataKinds() {
		holders, err := c.listDataHolders(ctx, kind, namespace)
		if err != nil {
			return nil, err
		}
		for _, holder := range holders {
			if optedIn(holder.GetAnnotations()) {
				continue
			}
			name := k3sv1.ObjectReference{Kind: kind.Kind, Namespace: holder.GetNamespace(), Name: holder.GetName()}
			if err := c.noteOwners(ctx, holder, name.String(), dependents); err != nil {
				return nil, err
			}
		}
	}
	return dependents, nil
}

// listDataHolders returns the objects of a kind that hold data. It reads only
// metadata where that tells, since CRDs and charts can be large.
func (c *Cluster) listDataHolders(
	ctx context.Context, kind schema.GroupVersionKind, namespace string,
) ([]metav1.Object, error) {
	resource, err := c.resource(kind)
	if IsNoKind(err) || err == nil && namespace != "" && !resource.Namespaced {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	var holders []metav1.Object
	if kind.Kind == "StatefulSet" {
		sets, err := c.List(ctx, kind, namespace, "")
		for _, set := range sets {
			if ownLoss(&set) != "" {
				holders = append(holders, &set)
			}
		}
		return holders, err
	}
	client := c.metadata.Resource(kind.GroupVersion().WithResource(resource.Name)).Namespace(namespace)
	list, err := client.List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	for i := range list.Items {
		holders = append(holders, &list.Items[i])
	}
	return holders, nil
}

// noteOwners records data under an object's owners, their owners, and so on.
func (c *Cluster) noteOwners(
	ctx context.Context, object metav1.Object, data string, dependents map[types.UID]string,
) error {
	for _, owner := range object.GetOwnerReferences() {
		// A pod's own claim is scratch space, which any restart loses.
		if dependents[owner.UID] != "" || owner.APIVersion == "v1" && owner.Kind == "Pod" {
			continue
		}
		dependents[owner.UID] = data
		found, err := c.findOwner(ctx, object.GetNamespace(), owner)
		if found != nil {
			err = c.noteOwners(ctx, found, data, dependents)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// findOwner returns the very object that a reference names, or nil if it is gone.
func (c *Cluster) findOwner(ctx context.Context, namespace string, owner metav1.OwnerReference) (*Object, error) {
	_, found, err := c.Find(ctx, k3sv1.ObjectReference{
		APIVersion: owner.APIVersion, Kind: owner.Kind, Namespace: namespace, Name: owner.Name,
	})
	if err != nil || found == nil || found.GetUID() != owner.UID {
		return nil, err
	}
	return found, nil
}
