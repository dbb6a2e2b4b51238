package live

import "slices"

// Hidden stands for a value that must not be shown. In an object's record it also
// says where such a value is, long after knarr has forgotten the value itself.
const Hidden = "(hidden)"

// Concealing returns a Target that records concealed, which is the declared object with
// Hidden in place of each secret value. With nil, it records what is declared.
func (t Target) Concealing(concealed []byte) Target {
	t.concealed = concealed
	return t
}

// HiddenValues returns the values that an object's record conceals. The object may be nil.
func HiddenValues(object *Object) (values []string) {
	if object != nil {
		ReplaceHidden(object.Object, func(value string) string {
			values = append(values, value)
			return value
		}, object)
	}
	return values
}

// ReplaceHidden changes each value in fields that the record of one of the objects conceals.
// Objects may be nil.
func ReplaceHidden(fields map[string]any, replace func(string) string, recorded ...*Object) {
	var records []any
	for _, object := range recorded {
		if object != nil {
			records = append(records, recordOf(object))
		}
	}
	replaceHidden(fields, records, replace)
}

// replaceHidden takes all the parts of records that may stand for value.
func replaceHidden(value any, records []any, replace func(string) string) any {
	if len(records) == 0 {
		return value
	}
	switch value := value.(type) {
	case string:
		if slices.Contains(records, any(Hidden)) {
			return replace(value)
		}
	case map[string]any:
		for key, child := range value {
			var below []any
			for _, record := range records {
				if fields, _ := record.(map[string]any); fields[key] != nil {
					below = append(below, fields[key])
				}
			}
			value[key] = replaceHidden(child, below, replace)
		}
	case []any:
		for i, item := range value {
			value[i] = replaceHidden(item, possibleCounterparts(item, records), replace)
		}
	}
	return value
}

// possibleCounterparts rules out only items of another name, since a list may have been reordered.
func possibleCounterparts(item any, lists []any) (found []any) {
	nameOf := func(item any) string {
		fields, _ := item.(map[string]any)
		name, _ := fields["name"].(string)
		return name
	}
	for _, list := range lists {
		items, _ := list.([]any)
		for _, other := range items {
			if name := nameOf(other); name == "" || name == Hidden || name == nameOf(item) {
				found = append(found, other)
			}
		}
	}
	return found
}
