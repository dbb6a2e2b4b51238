package source

import (
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/client-go/kubernetes/scheme"
)

const patchDirective = "$patch"

// applyPatch applies each document of the patch file in turn.
func applyPatch(objects []Object, path string, r reading) ([]Object, error) {
	patches, err := parseObjects(r, &parseCache{})
	if err != nil {
		return nil, err
	}
	for _, patch := range patches {
		i, err := findTarget(objects, path, patch)
		if err != nil {
			return nil, err
		}
		fields, err := merge(objects[i], patch)
		switch {
		case err != nil && patch.Kind.Kind == "Secret":
			// The library's errors quote values.
			return nil, patch.Position.errorf("the patch does not fit %s", objects[i].Reference())
		case err != nil:
			return nil, patch.Position.errorf("the patch does not fit %s: %w", objects[i].Reference(), err)
		case fields == nil:
			objects = slices.Delete(objects, i, i+1)
			continue
		}
		patched, err := derivedObject(fields, patch.Position)
		if err != nil {
			return nil, err
		}
		patched.Position = objects[i].Position
		objects[i] = patched
	}
	return objects, nil
}

// findTarget lets a patch leave out the namespace where that is not ambiguous.
func findTarget(objects []Object, path string, patch Object) (int, error) {
	var matches []int
	want := patch.Key()
	for i, object := range objects {
		id := object.Key()
		if id == want {
			return i, nil
		}
		if patch.Namespace == "" && id.Kind == want.Kind && id.Name == want.Name {
			matches = append(matches, i)
		}
	}
	switch len(matches) {
	case 0:
		return 0, patch.Position.errorf("the patch matches no object: %s has no %s %s",
			path, patch.Kind.GroupVersion(), patch.Reference())
	case 1:
		return matches[0], nil
	}
	return 0, patch.Position.errorf("%s is in several namespaces: add metadata.namespace", patch.Reference())
}

// merge returns nil if the patch deletes the object.
func merge(object, patch Object) (map[string]any, error) {
	var fields, changes map[string]any
	if err := errors.Join(json.Unmarshal(object.JSON, &fields), json.Unmarshal(patch.JSON, &changes)); err != nil {
		return nil, err
	}
	if changes[patchDirective] == "delete" {
		return nil, nil
	}
	// A patch outlives upgrades, so it must not pin the version.
	changes["apiVersion"] = fields["apiVersion"]
	if metadata, ok := changes["metadata"].(map[string]any); ok && object.Namespace != "" {
		metadata["namespace"] = object.Namespace
	}
	typed, err := scheme.Scheme.New(object.Kind)
	if err != nil {
		return mergeUntyped(fields, changes)
	}
	return mergeTyped(fields, changes, typed)
}

func mergeTyped(fields, changes map[string]any, typed any) (merged map[string]any, err error) {
	// The library compares merge keys with ==, which panics on a list or a map.
	defer func() {
		if recover() != nil {
			err = errors.New("a list entry has a malformed key")
		}
	}()
	return strategicpatch.StrategicMergeMapPatch(fields, changes, typed)
}

// mergeUntyped is for kinds whose merge keys are unknown: lists are replaced.
func mergeUntyped(fields, changes map[string]any) (map[string]any, error) {
	switch changes[patchDirective] {
	case nil, "merge":
	case "replace":
		fields = nil
	case "delete":
		return nil, nil
	default:
		return nil, errors.New("$patch must be merge, replace or delete")
	}
	delete(changes, patchDirective)
	if fields == nil {
		fields = map[string]any{}
	}
	for key, change := range changes {
		switch change := change.(type) {
		case nil:
			delete(fields, key)
		case map[string]any:
			old, _ := fields[key].(map[string]any)
			merged, err := mergeUntyped(old, change)
			if err != nil {
				return nil, err
			}
			fields[key] = merged
			if merged == nil {
				delete(fields, key)
			}
		default:
			if list, _ := change.([]any); slices.ContainsFunc(list, hasDirective) {
				return nil, errors.New("lists of this kind are replaced whole, so $patch cannot be used in them")
			}
			fields[key] = change
		}
	}
	return fields, nil
}

func hasDirective(value any) bool {
	fields, _ := value.(map[string]any)
	return fields[patchDirective] != nil
}
