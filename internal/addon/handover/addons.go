package handover

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"knarr/internal/addon/live"
	k3sv1 "knarr/pkg/apis/k3s/v1"
)

// k3sAddons lists those that no deployer of knarr's has seen.
func (c *cluster) k3sAddons(ctx context.Context) ([]k3sv1.Addon, error) {
	list, err := c.addons.List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(list.Items, func(addon k3sv1.Addon) bool {
		return addon.Status.State != "" || len(addon.Status.Servers) > 0
	}), nil
}

// takeAddons deletes what knarr does without, and lists the other objects in their Addon's
// status. The deployer does the rest, also where it gives a file another Addon than k3s did.
func (c *cluster) takeAddons(ctx context.Context) error {
	addons, err := c.k3sAddons(ctx)
	if err != nil {
		return err
	}
	// An unlisted object is never pruned, not even if the component is disabled later.
	addons = slices.DeleteFunc(addons, func(addon k3sv1.Addon) bool { return c.isLeftToUser(packagedFileOf(&addon)) })
	owned, err := c.objectsByAddon(ctx, addons)
	if err != nil {
		return err
	}
	for _, addon := range addons {
		if problem := c.takeAddon(ctx, &addon, owned[addon.Name]); problem != nil {
			err = errors.Join(err, fmt.Errorf("the Addon %s: %w", addon.Name, problem))
		}
	}
	return err
}

func (c *cluster) takeAddon(ctx context.Context, addon *k3sv1.Addon, owned []k3sv1.ObjectReference) error {
	var kept []k3sv1.ManagedObject
	for _, ref := range owned {
		if ref.Name == nodeRole {
			// Finish deletes it.
			continue
		}
		if !isReplaced(packagedFileOf(addon), ref) {
			kept = append(kept, k3sv1.ManagedObject{ObjectReference: ref})
			continue
		}
		leftover, err := c.kinds.FindLeftover(ctx, addon.Name, ref)
		if leftover != nil {
			err = leftover.Delete(ctx)
		}
		if err != nil {
			return err
		}
	}
	if slices.Equal(kept, addon.Status.Objects) {
		return nil
	}
	addon.Status.Objects = kept
	// Its file may be on a server that has not moved yet. The deployer clears this once it has seen the file.
	meta.SetStatusCondition(&addon.Status.Conditions, metav1.Condition{
		Type: k3sv1.ConditionOrphaned, Status: metav1.ConditionTrue, Reason: k3sv1.ReasonDirectoryLost,
	})
	saved, err := c.addons.UpdateStatus(ctx, addon, metav1.UpdateOptions{})
	if err == nil && len(saved.Status.Objects) != len(kept) {
		return errors.New("the API still serves k3s's CRD")
	}
	return err
}

// objectsByAddon finds objects as k3s does: by their marks, among the kinds that the Addons name.
func (c *cluster) objectsByAddon(
	ctx context.Context, addons []k3sv1.Addon,
) (map[string][]k3sv1.ObjectReference, error) {
	owned, searched := map[string][]k3sv1.ObjectReference{}, map[schema.GroupKind]bool{}
	for _, addon := range addons {
		for _, kind := range kindsOf(&addon) {
			if searched[kind.GroupKind()] {
				continue
			}
			objects, err := c.kinds.List(ctx, kind, metav1.NamespaceAll, live.ManagedSelector)
			// A custom kind may need a pod to be read, and the deployer lists what a file declares anyway.
			if live.IsNoKind(err) || err != nil && !live.IsBuiltInGroup(kind.Group) {
				continue
			}
			if err != nil {
				return nil, err
			}
			searched[kind.GroupKind()] = true
			for _, object := range objects {
				// Once it is unlisted, its Addon goes, and does not show as one whose file was lost.
				chart, _, _ := unstructured.NestedString(object.Object, "spec", "chart")
				if kind.Kind == "HelmChart" && live.OwnerOf(&object) == traefikChart && c.staysOnK3sTraefik(chart) {
					continue
				}
				owner := live.OwnerOf(&object)
				owned[owner] = append(owned[owner], k3sv1.ObjectReference{
					APIVersion: kind.GroupVersion().String(), Kind: kind.Kind,
					Namespace: object.GetNamespace(), Name: object.GetName(),
				})
			}
		}
	}
	return owned, nil
}

// kindsOf reads a list such as "/v1, Kind=Service;apps/v1, Kind=Deployment".
func kindsOf(addon *k3sv1.Addon) (kinds []schema.GroupVersionKind) {
	for entry := range strings.SplitSeq(addon.Annotations[live.KindsAnnotation], ";") {
		version, kind, found := strings.Cut(entry, ", Kind=")
		if parsed, err := schema.ParseGroupVersion(version); found && err == nil && parsed.Version != "" {
			kinds = append(kinds, parsed.WithKind(kind))
		}
	}
	return kinds
}
