package live

import (
	"maps"
	"slices"

	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
)

// This merge gives the object that server-side apply would, for an update. It
// also takes what that refuses: unknown fields, nulls and repeated list keys.

// sides splits the fields below one place between the deployer's apply and the rest.
type sides struct{ own, others *fieldpath.Set }

func (o ownership) sides() sides {
	split := sides{o.applied, fieldpath.NewSet()}
	for _, other := range o.others {
		split.others = split.others.Union(other.fields)
	}
	return split
}

func (s sides) below(element fieldpath.PathElement) sides {
	return sides{s.own.WithPrefix(element), s.others.WithPrefix(element)}
}

// isAtomic reports whether a value is held as a whole.
func (s sides) isAtomic(element fieldpath.PathElement) bool {
	below := s.below(element)
	return (s.own.Members.Has(element) || s.others.Members.Has(element)) && below.own.Empty() && below.others.Empty()
}

func merge(current, desired any, held sides) any {
	switch desired := desired.(type) {
	case map[string]any:
		if current, isMap := current.(map[string]any); isMap {
			return mergeMaps(current, desired, held)
		}
	case []any:
		if current, isList := current.([]any); isList {
			return mergeLists(current, desired, held)
		}
	}
	return desired
}

func mergeMaps(current, desired map[string]any, held sides) map[string]any {
	merged := map[string]any{}
	maps.Copy(merged, desired)
	for key, value := range current {
		element := fieldpath.FieldNameElement(key)
		declared, isDeclared := desired[key]
		switch {
		case isDeclared && held.isAtomic(element):
		case isDeclared:
			merged[key] = merge(value, declared, held.below(element))
		case !touches(held.own, element):
			merged[key] = value
		case touches(held.others, element):
			merged[key] = withoutOwn(value, held.below(element))
		}
	}
	return merged
}

// withoutOwn returns what others keep of a value that has left the file.
func withoutOwn(value any, held sides) any {
	if held.own.Empty() {
		return value
	}
	switch value := value.(type) {
	case map[string]any:
		return mergeMaps(value, nil, held)
	case []any:
		return mergeLists(value, []any{}, held)
	}
	return value
}

func mergeLists(current, desired []any, held sides) []any {
	known := slices.Concat(elementsOf(held.own), elementsOf(held.others))
	if len(known) == 0 {
		// The list has no keys, so it is replaced whole.
		return desired
	}
	merged := slices.Clone(desired)
	var foreign []int
	for i, item := range current {
		element := elementLike(known[0], item)
		isIt := func(candidate any) bool { return identifies(element, candidate) }
		switch at := slices.IndexFunc(desired, isIt); {
		case at < 0 && (!touches(held.own, element) || held.others.Members.Has(element)):
			foreign = append(foreign, i)
		case at >= 0 && countOf(current, isIt) == 1 && countOf(desired, isIt) == 1:
			// Items that share a key cannot be told apart, so they stay as declared.
			merged[at] = merge(item, desired[at], held.below(element))
		}
	}
	for _, i := range foreign {
		merged = slices.Insert(merged, min(i, len(merged)), current[i])
	}
	return merged
}

func countOf(items []any, matches func(any) bool) (count int) {
	for _, item := range items {
		if matches(item) {
			count++
		}
	}
	return count
}
