package live

import (
	"cmp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"knarr/internal/addon/source"
)

// Claims says which files declare which objects. Namespaces stay out of its
// keys, since only the cluster knows whether a kind has them.
type Claims map[Key][]claim

type claim struct{ addon, namespace string }

// ClaimsOf indexes the files' objects.
func ClaimsOf(files map[string]*source.File) Claims {
	claims := Claims{}
	for name, file := range files {
		for _, object := range file.Objects {
			key := Key{Kind: object.Kind.GroupKind(), Name: object.Name}
			claims[key] = append(claims[key], claim{name, cmp.Or(object.Namespace, metav1.NamespaceDefault)})
		}
	}
	return claims
}

// Of returns the Addons that declare an object, in name order.
func (c Claims) Of(key Key) []string {
	var addons []string
	for _, claim := range c[Key{Kind: key.Kind, Name: key.Name}] {
		if key.Namespace == "" || key.Namespace == claim.namespace {
			addons = append(addons, claim.addon)
		}
	}
	slices.Sort(addons)
	return addons
}
