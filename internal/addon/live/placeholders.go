package live

import (
	"slices"
	"strings"
)

// nextLine is a character that server-side apply turns into a space, since it reads JSON as YAML.
const nextLine = '\u0085'

// isEmpty reports whether a value is null, or an empty string, list or map.
func isEmpty(value any) bool {
	switch value := value.(type) {
	case map[string]any:
		return len(value) == 0
	case []any:
		return len(value) == 0
	}
	return value == nil || value == ""
}

// isPlaceholder leaves out the empty map, which is often a value (emptyDir: {}).
func isPlaceholder(value any) bool {
	_, isMap := value.(map[string]any)
	return !isMap && isEmpty(value)
}

// keepFilledIn handles the empty values that normalize must leave, as in a
// Secret's data or a custom resource. Where one was empty before too and has
// been filled in since, it puts that value into desired.
//
// needsUpdate says that server-side apply would spoil desired. It stores a null,
// and a map or list that was emptied, as null whether the schema allows that or not.
func keepFilledIn(previous, desired, current any) (needsUpdate bool) {
	switch desired := desired.(type) {
	case map[string]any:
		before, _ := previous.(map[string]any)
		now, _ := current.(map[string]any)
		for key, value := range desired {
			old, declaredBefore := before[key]
			wasOpen := declaredBefore && isPlaceholder(old) || value == nil && isEmpty(old)
			if isPlaceholder(value) && wasOpen && !isEmpty(now[key]) {
				desired[key] = now[key]
				continue
			}
			below := keepFilledIn(old, value, now[key])
			needsUpdate = needsUpdate || below
		}
		return needsUpdate || len(desired) == 0 && !isEmpty(previous)
	case []any:
		for i, item := range desired {
			below := keepFilledIn(counterpart(previous, item, i), item, counterpart(current, item, i))
			needsUpdate = needsUpdate || below
		}
		return needsUpdate || len(desired) == 0 && !isEmpty(previous)
	case string:
		return strings.ContainsRune(desired, nextLine)
	}
	return desired == nil
}

// dropEmptyLists removes from current the empty lists that have left the file.
// Nobody holds an empty list that was applied, so no apply would remove it.
func dropEmptyLists(previous, desired, current any) (dropped bool) {
	if items, isList := desired.([]any); isList {
		for i, item := range items {
			dropped = dropEmptyLists(counterpart(previous, item, i), item, counterpart(current, item, i)) || dropped
		}
		return dropped
	}
	before, _ := previous.(map[string]any)
	wanted, _ := desired.(map[string]any)
	now, _ := current.(map[string]any)
	for key, old := range before {
		if value, declared := wanted[key]; declared {
			dropped = dropEmptyLists(old, value, now[key]) || dropped
		} else if holdsOnlyEmptyLists(now[key]) {
			delete(now, key)
			dropped = true
		}
	}
	return dropped
}

func holdsOnlyEmptyLists(value any) bool {
	if items, isList := value.([]any); isList {
		return len(items) == 0
	}
	fields, _ := value.(map[string]any)
	for _, child := range fields {
		if !holdsOnlyEmptyLists(child) {
			return false
		}
	}
	return len(fields) > 0
}

// counterpart finds an item in another version of its list, whose keys are not
// known: by its name, or else by all its plain values.
func counterpart(list, item any, index int) any {
	items, _ := list.([]any)
	fields, isMap := item.(map[string]any)
	if !isMap {
		return nil
	}
	agrees := func(candidate any) bool {
		other, _ := candidate.(map[string]any)
		if name, named := fields["name"].(string); named && name != "" {
			return other["name"] == name
		}
		for key, value := range fields {
			if isScalar(value) && !isEmpty(value) && !sameScalar(other[key], value) {
				return false
			}
		}
		return true
	}
	if index < len(items) && agrees(items[index]) {
		return items[index]
	}
	if i := slices.IndexFunc(items, agrees); i >= 0 {
		return items[i]
	}
	return nil
}

func isScalar(value any) bool {
	switch value.(type) {
	case map[string]any, []any:
		return false
	}
	return true
}
