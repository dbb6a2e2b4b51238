package source

import (
	"slices"

	k3sv1 "knarr/pkg/apis/k3s/v1"
)

// Index says which files declare which objects. Namespaces stay out of its
// keys, since only the cluster knows whether a kind has them.
type Index map[k3sv1.ObjectKey][]declaration

type declaration struct{ addon, namespace string }

// NewIndex indexes the objects of files that are keyed by Addon name.
func NewIndex(files map[string]*File) Index {
	index := Index{}
	for addon, file := range files {
		for _, object := range file.Objects {
			key := k3sv1.ObjectKey{Kind: object.Kind.GroupKind(), Name: object.Name}
			index[key] = append(index[key], declaration{addon, object.Key().Namespace})
		}
	}
	return index
}

// Declaring returns the Addons that declare an object, in name order.
func (i Index) Declaring(key k3sv1.ObjectKey) []string {
	var addons []string
	for _, declared := range i[k3sv1.ObjectKey{Kind: key.Kind, Name: key.Name}] {
		if key.Namespace == "" || key.Namespace == declared.namespace {
			addons = append(addons, declared.addon)
		}
	}
	slices.Sort(addons)
	return addons
}
