package addon

import (
	"cmp"
	"errors"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"knarr/internal/addon/adapt"
	"knarr/internal/addon/live"
	"knarr/internal/addon/source"
	"knarr/internal/base/kubeclient"
	k3sv1 "knarr/pkg/apis/k3s/v1"
)

func prune(s session) error {
	if !s.Args().Present() {
		return errors.New("name the Addons to prune: `knarr addon list` shows the orphaned ones")
	}
	addons, err := s.fetch()
	if err != nil {
		return err
	}
	listing := source.Scan(s.root, nil)
	configs, err := adapt.Load(s.Context.Context, s.cluster)
	if err != nil {
		return err
	}
	adapted, _, err := s.adaptAll(s.cluster, configs, s.placeAll(wanted(listing, addons)))
	if err != nil {
		return err
	}
	var changes []change
	for _, given := range s.Args().Slice() {
		addon := addons[s.nameOf(given, addons)]
		if addon == nil {
			changes = append(changes, failure(given, "there is no such Addon"))
			continue
		}
		file := listing.Files[addon.Name]
		if file != nil && file.Problem() != nil && addon.Status.State != k3sv1.StateDisabled {
			changes = append(changes, failure(given, file.Problem().Error()))
			continue
		}
		settings, lost := configs.For(adapt.NewSubject(addon.Name, s.root, addon.Spec.Source))
		acting, err := s.actingAs(settings.Account)
		if err := cmp.Or(lost, adapted[addon.Name].err, err); err != nil {
			changes = append(changes, failure(given, err.Error()))
			continue
		}
		changes = append(changes, acting.pruneAddon(addon, indexOfHeirs(adapted, settings.Account))...)
	}
	return printChanges(s, changes)
}

// indexOfHeirs leaves out the files that are limited to another account, which must not hold up pruning.
func indexOfHeirs(files map[string]adaptedFile, account live.Account) source.Index {
	heirs := map[string]*source.File{}
	for name, file := range files {
		if other := file.settings.Account; other.Name == "" || other == account {
			heirs[name] = file.File
		}
	}
	return source.NewIndex(heirs)
}

func (s session) pruneAddon(addon *k3sv1.Addon, index source.Index) []change {
	whole := addon.Status.State == k3sv1.StateOrphaned || addon.Status.State == k3sv1.StateDisabled
	objects := slices.DeleteFunc(slices.Clone(addon.Status.Objects), func(object k3sv1.ManagedObject) bool {
		// An object that a file declares is about to be taken over, or taken back.
		return len(index.Declaring(object.Key())) > 0 || !whole && !object.Removed
	})
	if !whole && len(objects) == 0 {
		return []change{failure(addon.Name, addon.Spec.Source+" still declares all its objects: delete the file first")}
	}
	changes := s.removals(addon.Name, objects, func(leftover *live.Leftover) error {
		return leftover.Delete(s.Context.Context)
	})
	someRemain := slices.ContainsFunc(changes, func(c change) bool { return c.Action != actionDelete })
	if addon.Status.State != k3sv1.StateOrphaned || someRemain {
		return changes
	}
	err := s.addons.Delete(s.Context.Context, addon.Name, metav1.DeleteOptions{})
	if kubeclient.IgnoreNotFound(err) != nil {
		changes = append(changes, failure(addon.Name, err.Error()))
	}
	return changes
}

// removals passes the objects that may be pruned to remove.
func (s session) removals(addon string, objects []k3sv1.ManagedObject, remove func(*live.Leftover) error) []change {
	var changes []change
	losses := s.cluster.NewLossChecker()
	for _, object := range objects {
		found := change{Addon: addon, Action: actionDelete, Object: &object.ObjectReference}
		leftover, err := s.cluster.FindLeftover(s.Context.Context, addon, object.ObjectReference)
		loss := ""
		if leftover != nil && !s.Bool("force") {
			loss, err = losses.Loss(s.Context.Context, leftover.Object)
		}
		switch {
		case err != nil:
		case leftover == nil:
			continue
		case loss != "":
			found.Action, found.Message = actionKeep, "deleting it "+loss+", so that takes `knarr addon prune --force`"
		default:
			err = remove(leftover)
		}
		if err != nil {
			found.Action, found.Message = actionFail, err.Error()
		}
		changes = append(changes, found)
	}
	return changes
}
