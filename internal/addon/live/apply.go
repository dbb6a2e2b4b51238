package live

import (
	"context"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/rancher/wrangler/v3/pkg/apply"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

const fieldManager = "deploy"

// Apply makes the object as declared and returns it. current is the object as
// it is, or nil.
func (t Target) Apply(ctx context.Context, addon string, declared []byte, current *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	return t.send(ctx, addon, declared, current, nil)
}

// Preview returns what Apply would, with the API's defaults and checks, and
// changes nothing.
func (t Target) Preview(ctx context.Context, addon string, declared []byte, current *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	return t.send(ctx, addon, declared, current, []string{metav1.DryRunAll})
}

func (t Target) send(ctx context.Context, addon string, declared []byte, current *unstructured.Unstructured, dryRun []string) (*unstructured.Unstructured, error) {
	planned, err := t.plan(addon, declared, current)
	switch {
	case err != nil:
		return nil, err
	case planned.create != nil:
		return t.client.Create(ctx, planned.create, metav1.CreateOptions{FieldManager: fieldManager, DryRun: dryRun})
	case planned.patch != nil:
		patched, err := t.client.Patch(ctx, t.Name, planned.patchType, planned.patch, metav1.PatchOptions{FieldManager: fieldManager, DryRun: dryRun})
		return patched, withoutQuotedObject(err)
	}
	return current, nil
}

// Essence returns a copy without what the API server and the deployer keep for
// themselves, so that two versions of an object can be compared.
func Essence(object *unstructured.Unstructured) *unstructured.Unstructured {
	essence := object.DeepCopy()
	delete(essence.Object, "status")
	for _, field := range []string{"resourceVersion", "uid", "generation", "creationTimestamp", "managedFields"} {
		unstructured.RemoveNestedField(essence.Object, "metadata", field)
	}
	withoutMarkers := func(values map[string]string) map[string]string {
		maps.DeleteFunc(values, func(key, _ string) bool { return strings.HasPrefix(key, apply.LabelPrefix) && key != apply.LabelPrune })
		if len(values) == 0 {
			return nil
		}
		return values
	}
	essence.SetAnnotations(withoutMarkers(essence.GetAnnotations()))
	essence.SetLabels(withoutMarkers(essence.GetLabels()))
	return essence
}

// ChangedFields lists the paths at which two versions of an object differ.
func ChangedFields(a, b *unstructured.Unstructured) []string {
	return changedBelow("", Essence(a).Object, Essence(b).Object)
}

func changedBelow(prefix string, a, b map[string]any) []string {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
	slices.Sort(keys)
	var paths []string
	for _, key := range slices.Compact(keys) {
		mapA, isMapA := a[key].(map[string]any)
		mapB, isMapB := b[key].(map[string]any)
		if isMapA && isMapB {
			paths = append(paths, changedBelow(prefix+key+".", mapA, mapB)...)
		} else if !reflect.DeepEqual(a[key], b[key]) {
			paths = append(paths, prefix+key)
		}
	}
	return paths
}
