package crds

import (
	"sync"
	"time"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/registry/generic"
)

// partsLife is how long the table of parts is kept. CRDs that arrive within it share
// their parts, and the table itself takes as much memory as they do.
const partsLife = time.Minute

// Compactor shrinks the apiserver's two read-only copies of each CRD.
type Compactor struct {
	mu    sync.Mutex
	parts *parts
}

// Transform is for the informer.
func (c *Compactor) Transform(object any) (any, error) {
	if crd, is := object.(runtime.Object); is {
		return c.compact(crd), nil
	}
	return object, nil
}

func (c *Compactor) compact(object runtime.Object) runtime.Object {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.parts == nil {
		c.parts = newParts()
		time.AfterFunc(partsLife, func() {
			c.mu.Lock()
			defer c.mu.Unlock()
			c.parts = nil
		})
	}
	// kubectl apply keeps the whole manifest in an annotation.
	switch crd := object.(type) {
	case *apiextv1.CustomResourceDefinition:
		small := *crd
		small.Spec, small.Annotations = shared(c.parts, crd.Spec), shared(c.parts, crd.Annotations)
		return &small
	case *apiextensions.CustomResourceDefinition:
		small := *crd
		small.Spec, small.Annotations = shared(c.parts, crd.Spec), shared(c.parts, crd.Annotations)
		return &small
	}
	return object
}

// Storage is for the watch cache, which also keeps each CRD's recent revisions.
func (c *Compactor) Storage(options generic.RESTOptionsGetter) generic.RESTOptionsGetter {
	return compactingOptions{options, c}
}

type compactingOptions struct {
	generic.RESTOptionsGetter
	compactor *Compactor
}

func (o compactingOptions) GetRESTOptions(
	resource schema.GroupResource, example runtime.Object,
) (generic.RESTOptions, error) {
	options, err := o.RESTOptionsGetter.GetRESTOptions(resource, example)
	if err == nil {
		storage := *options.StorageConfig
		storage.Codec = compactingCodec{storage.Codec, o.compactor}
		options.StorageConfig = &storage
	}
	return options, err
}

type compactingCodec struct {
	runtime.Codec
	compactor *Compactor
}

// Decode compacts only the objects of watches, which alone are decoded with no target.
// Those of reads and updates may be written to.
func (c compactingCodec) Decode(
	data []byte, defaults *schema.GroupVersionKind, into runtime.Object,
) (runtime.Object, *schema.GroupVersionKind, error) {
	object, kind, err := c.Codec.Decode(data, defaults, into)
	if err == nil && into == nil {
		object = c.compactor.compact(object)
	}
	return object, kind, err
}
