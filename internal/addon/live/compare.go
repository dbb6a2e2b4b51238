package live

import (
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/rancher/wrangler/v3/pkg/apply"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Comparable returns a copy without what the API server and the deployer keep for
// themselves, so that two versions of an object can be compared.
func Comparable(object *Object) *Object {
	stripped := object.DeepCopy()
	delete(stripped.Object, "status")
	for _, field := range []string{"resourceVersion", "uid", "generation", "creationTimestamp", "managedFields"} {
		unstructured.RemoveNestedField(stripped.Object, "metadata", field)
	}
	withoutMarkers := func(values map[string]string) map[string]string {
		maps.DeleteFunc(values, func(key, _ string) bool {
			return strings.HasPrefix(key, apply.LabelPrefix) && key != apply.LabelPrune
		})
		if len(values) == 0 {
			return nil
		}
		return values
	}
	stripped.SetAnnotations(withoutMarkers(stripped.GetAnnotations()))
	stripped.SetLabels(withoutMarkers(stripped.GetLabels()))
	return stripped
}

// ChangedFields lists the paths at which two versions of an object differ.
func ChangedFields(a, b *Object) []string {
	return changedBelow("", Comparable(a).Object, Comparable(b).Object)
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
