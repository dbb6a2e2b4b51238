package live

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
	"sigs.k8s.io/structured-merge-diff/v6/value"
)

// An object's managed fields name each list item by its keys. That is all the
// schema that these helpers need to follow a path through any kind of object.

// recordedLength is where wrangler's record cuts a string.
const recordedLength = 64

// elementsOf returns the first steps of the paths in a set.
func elementsOf(set *fieldpath.Set) []fieldpath.PathElement {
	elements := slices.Collect(set.Members.All())
	for element := range set.Children.All() {
		if !set.Members.Has(element) {
			elements = append(elements, element)
		}
	}
	return elements
}

func touches(set *fieldpath.Set, element fieldpath.PathElement) bool {
	return set.Members.Has(element) || !set.WithPrefix(element).Empty()
}

// lookUp takes one step into a map or list.
func lookUp(container any, element fieldpath.PathElement) (child any, found bool) {
	if element.FieldName != nil {
		fields, _ := container.(map[string]any)
		child, found = fields[*element.FieldName]
		return child, found
	}
	items, _ := container.([]any)
	if i := slices.IndexFunc(items, func(item any) bool { return identifies(element, item) }); i >= 0 {
		return items[i], true
	}
	return nil, false
}

// identifies reports whether a list item is the one that element names. A key
// that the item leaves out has a default, which is only known for a protocol.
func identifies(element fieldpath.PathElement, item any) bool {
	if element.Value != nil {
		return sameScalar(item, (*element.Value).Unstructured())
	}
	fields, isMap := item.(map[string]any)
	if element.Key == nil || !isMap {
		return false
	}
	for _, key := range *element.Key {
		given := fields[key.Name]
		if given == nil && key.Name == "protocol" {
			given = string(corev1.ProtocolTCP)
		}
		if given != nil && !sameScalar(given, key.Value.Unstructured()) {
			return false
		}
	}
	return true
}

// elementLike names a stored list item in the way that model names another.
func elementLike(model fieldpath.PathElement, item any) fieldpath.PathElement {
	if model.Key == nil {
		return fieldpath.ValueElement(value.NewValueInterface(item))
	}
	fields, _ := item.(map[string]any)
	var keys value.FieldList
	for _, key := range *model.Key {
		keys = append(keys, value.Field{Name: key.Name, Value: value.NewValueInterface(fields[key.Name])})
	}
	return fieldpath.PathElement{Key: &keys}
}

// sameScalar allows for the first value having been cut short in the record.
func sameScalar(recorded, whole any) bool {
	short, isString := recorded.(string)
	if long, _ := whole.(string); isString && len(short) == recordedLength && len(long) > recordedLength {
		return long[:recordedLength] == short
	}
	return value.Equals(value.NewValueInterface(recorded), value.NewValueInterface(whole))
}
