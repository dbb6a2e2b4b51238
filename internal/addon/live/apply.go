package live

import (
	"context"
	"encoding/json"
	"reflect"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

const (
	fieldManager = "deploy"
	// attempts bounds the tries at an object that others keep changing.
	attempts = 5
)

// Apply makes the object as declared and returns it. current is the object as
// it is, or nil. An object that is as declared already is not written to.
func (t Target) Apply(ctx context.Context, addon string, declared []byte, current *Object) (*Object, error) {
	return t.send(ctx, addon, declared, current, nil)
}

// Preview returns what Apply would, with the API's defaults and checks, and
// changes nothing.
func (t Target) Preview(ctx context.Context, addon string, declared []byte, current *Object) (*Object, error) {
	return t.send(ctx, addon, declared, current, []string{metav1.DryRunAll})
}

func (t Target) send(
	ctx context.Context, addon string, declared []byte, current *Object, dryRun []string,
) (*Object, error) {
	desired := &Object{}
	if err := desired.UnmarshalJSON(declared); err != nil {
		return nil, err
	}
	exported := isExport(desired)
	dropInstanceFields(desired)
	if err := t.dropStaleReferences(ctx, desired, current, exported); err != nil {
		return nil, err
	}
	if current == nil {
		created, err := t.create(ctx, addon, desired, dryRun)
		if exported && t.isCore("Service") && isClusterIPRefused(err) {
			dropClusterIP(desired)
			return t.create(ctx, addon, desired, dryRun)
		}
		return created, err
	}
	marked, err := t.mark(addon, desired)
	if err != nil {
		return nil, err
	}
	for attempt := 1; ; attempt++ {
		result, err := t.change(ctx, marked, current, dryRun)
		if !apierrors.IsConflict(err) || attempt == attempts {
			return result, err
		}
		latest, _ := t.Get(ctx)
		if latest == nil || latest.GetUID() != current.GetUID() || OwnerOf(latest) != OwnerOf(current) {
			// The caller checked the ownership of another object.
			return nil, err
		}
		current = latest
	}
}

// create does not use server-side apply, which would overwrite an object that has just appeared.
func (t Target) create(ctx context.Context, addon string, desired *Object, dryRun []string) (*Object, error) {
	marked, err := t.mark(addon, desired)
	if err != nil {
		return nil, err
	}
	status := marked.Object["status"]
	normalize(marked)
	if status != nil {
		marked.Object["status"] = status
	}
	return t.client.Create(ctx, marked, metav1.CreateOptions{FieldManager: fieldManager, DryRun: dryRun})
}

// edit is the step from an object as it is to the one that is declared.
type edit struct {
	current, desired *Object
	// owners are the fields' managers as they must be for the step.
	owners ownership
	// handsOver says that owners differs from what the object records.
	handsOver bool
	// needsUpdate says that server-side apply cannot take this step.
	needsUpdate bool
}

func (t Target) change(ctx context.Context, marked, current *Object, dryRun []string) (*Object, error) {
	previous := recordOf(current)
	looksTheSame := reflect.DeepEqual(previous, recordOf(marked)) && OwnerOf(current) == OwnerOf(marked)
	entries := current.GetManagedFields()
	if len(entries) == 0 && previous != nil && !looksTheSame {
		entries = t.assumedOwners(ctx, current)
	}
	step, err := planEdit(previous, marked, current, entries)
	if err != nil {
		return nil, err
	}
	if err := t.keepAutoscaledReplicas(ctx, step); err != nil {
		return nil, err
	}
	if looksTheSame && dryRun == nil {
		// The record shows neither the ends of long strings nor others' edits.
		preview, err := t.applyEdit(ctx, step, []string{metav1.DryRunAll})
		if err != nil {
			return nil, err
		}
		if len(ChangedFields(current, preview)) == 0 {
			return current, nil
		}
	}
	return t.applyEdit(ctx, step, dryRun)
}

func planEdit(previous map[string]any, marked, current *Object, entries []metav1.ManagedFieldsEntry) (edit, error) {
	step := edit{current: current.DeepCopy(), desired: marked.DeepCopy()}
	fits := normalize(step.desired)
	if previous == nil {
		// An adopted object keeps what was filled in, and loses nothing.
		previous = step.desired.DeepCopy().Object
	}
	unsafeToApply := keepFilledIn(previous, step.desired.Object, current.Object)
	dropped := dropEmptyLists(previous, step.desired.Object, step.current.Object)
	step.needsUpdate = !fits || unsafeToApply || dropped

	owners, err := ownershipOf(entries)
	if err != nil {
		return step, err
	}
	object := versions{previous, step.desired.Object, current.Object}
	step.handsOver = owners.takeAbandoned(object, displacedDefaults(step.desired, current))
	step.owners = owners
	return step, nil
}

// applyEdit uses server-side apply where it can. A dry run cannot hand fields over
// first, so it too shows the result as an update.
func (t Target) applyEdit(ctx context.Context, step edit, dryRun []string) (*Object, error) {
	if step.needsUpdate || step.handsOver && dryRun != nil {
		return t.update(ctx, step, dryRun)
	}
	if step.handsOver {
		handedOver, err := t.handOver(ctx, step)
		if err != nil {
			return nil, err
		}
		step.current = handedOver
	}
	desired := step.desired.DeepCopy()
	desired.SetUID(step.current.GetUID())
	desired.SetResourceVersion(step.current.GetResourceVersion())
	applied, err := t.serverSideApply(ctx, fieldManager, desired, dryRun)
	if isApplyLimitation(err) {
		return t.update(ctx, step, dryRun)
	}
	return applied, err
}

func (t Target) serverSideApply(ctx context.Context, manager string, desired *Object, dryRun []string) (*Object, error) {
	options := metav1.ApplyOptions{FieldManager: manager, Force: true, DryRun: dryRun}
	return t.client.Apply(ctx, t.Name, desired, options)
}

func (t Target) handOver(ctx context.Context, step edit) (*Object, error) {
	entries, err := step.owners.entries(t.APIVersion)
	if err != nil {
		return nil, err
	}
	patch, err := json.Marshal(metav1.PartialObjectMetadata{
		ObjectMeta: metav1.ObjectMeta{ResourceVersion: step.current.GetResourceVersion(), ManagedFields: entries},
	})
	if err != nil {
		return nil, err
	}
	return t.client.Patch(ctx, t.Name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: fieldManager})
}

func (t Target) update(ctx context.Context, step edit, dryRun []string) (*Object, error) {
	merged := &Object{Object: mergeMaps(step.current.Object, step.desired.Object, step.owners.sides())}
	return t.client.Update(ctx, merged, metav1.UpdateOptions{FieldManager: fieldManager, DryRun: dryRun})
}

// assumedOwners has the API list the fields of an object whose managers were
// erased. An API that cannot do so has no server-side apply either.
func (t Target) assumedOwners(ctx context.Context, current *Object) []metav1.ManagedFieldsEntry {
	bare := &Object{}
	bare.SetGroupVersionKind(current.GroupVersionKind())
	bare.SetName(t.Name)
	options := metav1.ApplyOptions{FieldManager: fieldManager, DryRun: []string{metav1.DryRunAll}}
	listed, err := t.client.Apply(ctx, t.Name, bare, options)
	if err != nil {
		return nil
	}
	return listed.GetManagedFields()
}
