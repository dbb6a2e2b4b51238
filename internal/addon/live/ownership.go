package live

import (
	"bytes"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
)

// Server-side apply removes a field only if the applier alone holds it, and
// from an apply. A field that was created, patched by an earlier knarr or by
// k3s, adopted or edited by hand is held otherwise. So when it leaves the file,
// it is first handed over to the deployer's apply.

// ownership says who holds which fields of an object.
type ownership struct {
	// applied is what the deployer holds from applying.
	applied *fieldpath.Set
	others  []holder
}

type holder struct {
	entry  metav1.ManagedFieldsEntry
	fields *fieldpath.Set
}

func ownershipOf(entries []metav1.ManagedFieldsEntry) (ownership, error) {
	owners := ownership{applied: fieldpath.NewSet()}
	for _, entry := range entries {
		fields := fieldpath.NewSet()
		if entry.FieldsV1 != nil {
			if err := fields.FromJSON(bytes.NewReader(entry.FieldsV1.GetRawBytes())); err != nil {
				return owners, fmt.Errorf("read the managed fields of %s: %w", entry.Manager, err)
			}
		}
		isApply := entry.Operation == metav1.ManagedFieldsOperationApply
		if entry.Manager == fieldManager && isApply && entry.Subresource == "" {
			owners.applied = fields
		} else {
			owners.others = append(owners.others, holder{entry, fields})
		}
	}
	return owners, nil
}

func (o ownership) entries(apiVersion string) ([]metav1.ManagedFieldsEntry, error) {
	own := holder{metav1.ManagedFieldsEntry{
		Manager: fieldManager, Operation: metav1.ManagedFieldsOperationApply,
		APIVersion: apiVersion, FieldsType: "FieldsV1", Time: new(metav1.Now()),
	}, o.applied}
	var entries []metav1.ManagedFieldsEntry
	for _, holder := range append([]holder{own}, o.others...) {
		if holder.fields.Empty() {
			continue
		}
		raw, err := holder.fields.ToJSON()
		if err != nil {
			return nil, err
		}
		holder.entry.FieldsV1 = metav1.NewFieldsV1(string(raw))
		entries = append(entries, holder.entry)
	}
	return entries, nil
}

// takeAbandoned hands over the fields that have left the file, and the displaced
// ones. It reports whether that changed anything.
func (o *ownership) takeAbandoned(object versions, displaced *fieldpath.Set) (changed bool) {
	taken := displaced
	for i, other := range o.others {
		// Another applier has asked for its fields, as has an autoscaler.
		if other.entry.Operation == metav1.ManagedFieldsOperationApply || other.entry.Subresource != "" {
			continue
		}
		search := abandonedSearch{own: other.entry.Manager == fieldManager, found: fieldpath.NewSet()}
		search.below(nil, other.fields, object)
		o.others[i].fields = other.fields.Difference(search.found).RecursiveDifference(displaced)
		changed = changed || o.others[i].fields.Size() != other.fields.Size()
		taken = taken.Union(search.found)
	}
	changed = changed || !taken.Difference(o.applied).Empty()
	o.applied = o.applied.Union(taken)
	return changed
}

// versions holds one part of an object as it was last declared, is declared now, and is.
type versions struct{ previous, desired, current any }

// abandonedSearch finds which of one holder's fields have left the file.
type abandonedSearch struct {
	// own says that the holder is the deployer, by a create, patch or update.
	own   bool
	found *fieldpath.Set
}

func (s abandonedSearch) below(path fieldpath.Path, held *fieldpath.Set, parent versions) (foundAny bool) {
	for _, element := range elementsOf(held) {
		here, heldBelow := append(slices.Clip(path), element), held.WithPrefix(element)
		previous, wasDeclared := lookUp(parent.previous, element)
		desired, isDeclared := lookUp(parent.desired, element)
		current, exists := lookUp(parent.current, element)
		child := versions{previous, desired, current}
		switch {
		case !exists:
		case isDeclared:
			foundAny = s.below(here, heldBelow, child) || foundAny
		case isRenumberedPort(here, current, parent.desired) || s.own && isLeftOver(here):
			s.takeWhole(here, heldBelow)
			foundAny = true
		case !wasDeclared:
		case !s.own && isPlaceholder(previous) && !isEmpty(current):
			// The holder filled it in.
		default:
			if !s.below(here, heldBelow, child) && !held.Members.Has(element) && !s.own {
				// The holder only added to it.
				continue
			}
			if isCollection(element, current) {
				s.found.Insert(here)
			} else {
				// The rest are its defaults, which are not valid alone.
				s.takeWhole(here, heldBelow)
			}
			foundAny = true
		}
	}
	return foundAny
}

func (s abandonedSearch) takeWhole(path fieldpath.Path, below *fieldpath.Set) {
	s.found.Insert(path)
	below.Iterate(func(rest fieldpath.Path) { s.found.Insert(slices.Concat(path, rest)) })
}

func isField(element fieldpath.PathElement, names ...string) bool {
	return element.FieldName != nil && slices.Contains(names, *element.FieldName)
}

// isCollection reports whether the entries of a value stand each for itself.
func isCollection(element fieldpath.PathElement, value any) bool {
	_, isList := value.([]any)
	return isList || isField(element, "labels", "annotations", "data", "binaryData")
}

// isLeftOver reports whether a path that the deployer holds and the file lacks
// can only come from an earlier file. Three-way patches dropped list items, keys
// of data, details of ports and service accounts from the record but not from the object.
func isLeftOver(path fieldpath.Path) bool {
	last := path[len(path)-1]
	inData := len(path) <= 2 && isField(path[0], "data")
	inPort := len(path) > 2 && isField(path[len(path)-3], "ports") && isField(last, "name", "targetPort", "appProtocol")
	return last.FieldName == nil || inData || inPort || isField(last, "serviceAccount", "serviceAccountName")
}

// isRenumberedPort reports whether someone has changed the number of a declared
// port. That made it another item, whose name would clash with the file's.
func isRenumberedPort(path fieldpath.Path, current, desiredPorts any) bool {
	port, isMap := current.(map[string]any)
	if !isMap || len(path) < 2 || !isField(path[len(path)-2], "ports") || port["name"] == nil && port["port"] == nil {
		return false
	}
	name, _ := port["name"].(string)
	ports, _ := desiredPorts.([]any)
	return slices.ContainsFunc(ports, func(item any) bool {
		declared, _ := item.(map[string]any)
		declaredName, _ := declared["name"].(string)
		return declaredName == name
	})
}

// displacedDefaults returns the defaults that a workload's new strategy forbids.
func displacedDefaults(desired, current *Object) *fieldpath.Set {
	displaced := fieldpath.NewSet()
	if desired.GroupVersionKind().Group != "apps" {
		return displaced
	}
	for _, field := range []string{"strategy", "updateStrategy"} {
		strategy, _, _ := unstructured.NestedString(desired.Object, "spec", field, "type")
		_, declared, _ := unstructured.NestedFieldNoCopy(desired.Object, "spec", field, "rollingUpdate")
		_, exists, _ := unstructured.NestedFieldNoCopy(current.Object, "spec", field, "rollingUpdate")
		// A DaemonSet has the default under either strategy.
		if (strategy == "Recreate" || strategy == "OnDelete") && exists && !declared && desired.GetKind() != "DaemonSet" {
			displaced.Insert(fieldpath.MakePathOrDie("spec", field, "rollingUpdate"))
		}
	}
	return displaced
}
