package live

import (
	"context"

	"github.com/rancher/wrangler/v3/pkg/apply"

	"knarr/internal/addon/source"
	k3sv1 "knarr/pkg/apis/k3s/v1"
)

// Leftover is an object that its Addon no longer declares.
type Leftover struct {
	Object *Object
	target Target
}

// FindLeftover looks up one of an Addon's objects. It returns nil for one that is
// gone, belongs to another Addon or a controller, or has opted out of pruning. It also
// does for a Namespace that is to go when empty but was there before the Addon.
func (c *Cluster) FindLeftover(ctx context.Context, addon string, ref k3sv1.ObjectReference) (*Leftover, error) {
	target, object, err := c.Find(ctx, ref)
	if err != nil || object == nil || OwnerOf(object) != addon || object.GetDeletionTimestamp() != nil {
		return nil, err
	}
	if object.GetAnnotations()[k3sv1.PruneAnnotation] == "false" || object.GetLabels()[apply.LabelPrune] == "false" {
		return nil, nil
	}
	if source.MakerOf(object.GroupVersionKind().GroupKind(), object) != "" ||
		goesWhenEmpty(object) && !wasCreatedByDeployer(object) {
		return nil, nil
	}
	return &Leftover{Object: object, target: target}, nil
}

// Delete deletes the object.
func (l *Leftover) Delete(ctx context.Context) error { return l.target.Delete(ctx, l.Object) }
