package apidocs

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"sync"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	listers "k8s.io/apiextensions-apiserver/pkg/client/listers/apiextensions/v1"
	"k8s.io/apiextensions-apiserver/pkg/controller/openapi/builder"
	"k8s.io/apiextensions-apiserver/pkg/features"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apiserver/pkg/util/feature"
)

// definition is an established CRD, and a digest of all that its documents depend on.
type definition struct {
	*apiextv1.CustomResourceDefinition
	digest [sha256.Size]byte
}

func (d definition) servedVersions() (names []string) {
	for _, version := range d.Spec.Versions {
		if version.Served {
			names = append(names, version.Name)
		}
	}
	return names
}

// catalog lists the CRDs to publish.
type catalog struct {
	crds listers.CustomResourceDefinitionLister

	mu    sync.Mutex
	known map[types.UID]definition
}

// list is in the order of names, and reads only the specs that have changed.
func (c *catalog) list() ([]definition, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	crds, err := c.crds.List(labels.Everything())
	if err != nil {
		return nil, err
	}
	var listed []definition
	known := map[types.UID]definition{}
	for _, crd := range crds {
		if !apihelpers.IsCRDConditionTrue(crd, apiextv1.Established) {
			continue
		}
		last, found := c.known[crd.UID]
		current := definition{crd, last.digest}
		if !found || last.Generation != crd.Generation {
			spec, err := crd.Spec.Marshal()
			if err != nil {
				return nil, err
			}
			current.digest = sha256.Sum256(spec)
		}
		listed, known[crd.UID] = append(listed, current), current
	}
	c.known = known
	slices.SortFunc(listed, func(a, b definition) int { return strings.Compare(a.Name, b.Name) })
	return listed, nil
}

// editionOf identifies a document without building it.
func editionOf(base string, crds []definition) string {
	hash := sha256.New()
	hash.Write([]byte(base))
	for _, crd := range crds {
		hash.Write(crd.digest[:])
	}
	return fmt.Sprintf("%X", hash.Sum(nil))
}

func builderOptions(v2 bool) builder.Options {
	return builder.Options{
		V2: v2, IncludeSelectableFields: feature.DefaultFeatureGate.Enabled(features.CustomResourceFieldSelectors),
	}
}
