package live

import (
	"context"
	"slices"

	"github.com/rancher/wrangler/v3/pkg/apply"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	k3sv1 "knarr/pkg/apis/k3s/v1"
)

// PruneAnnotation set to "true" lets an object that holds data be pruned;
// set to "false", it keeps any object.
const PruneAnnotation = "knarr.io/prune"

// Fate is what becomes of an object that its Addon no longer declares.
type Fate int

// The fates.
const (
	// Released objects are gone, belong to another Addon, or opted out.
	Released Fate = iota
	// Protected objects take data with them, and have not opted in.
	Protected
	// Prunable objects may be deleted.
	Prunable
)

// Leftover is an object that its Addon no longer declares.
type Leftover struct {
	Fate   Fate
	Object *unstructured.Unstructured
	target Target
}

// Examine decides the fate of one of an Addon's objects.
func (c *Cluster) Examine(ctx context.Context, addon string, ref k3sv1.ObjectReference) (Leftover, error) {
	target, object, err := c.Find(ctx, ref)
	if err != nil || object == nil || OwnerOf(object) != addon || object.GetDeletionTimestamp() != nil {
		return Leftover{Fate: Released}, err
	}
	leftover := Leftover{Fate: Prunable, Object: object, target: target}
	switch choice := object.GetAnnotations()[PruneAnnotation]; {
	case choice == "false" || object.GetLabels()[apply.LabelPrune] == "false":
		leftover.Fate = Released
	case choice != "true" && holdsData(KeyOf(ref)):
		leftover.Fate = Protected
	}
	return leftover, nil
}

// Delete deletes the object.
func (l Leftover) Delete(ctx context.Context) error { return l.target.Delete(ctx, l.Object) }

func holdsData(key Key) bool {
	return slices.Contains([]string{
		"Namespace", "PersistentVolume", "PersistentVolumeClaim",
		"CustomResourceDefinition.apiextensions.k8s.io", "HelmChart.helm.cattle.io",
	}, key.Kind.String())
}
