// Package crds makes CustomResourceDefinitions cheap for the apiserver while their kinds have no objects.
package crds

import (
	"context"
	"net/http"
	"sync"
	"time"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	listers "k8s.io/apiextensions-apiserver/pkg/client/listers/apiextensions/v1"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/registry/generic"
	"k8s.io/apiserver/pkg/registry/generic/registry"
	"k8s.io/client-go/tools/cache"
)

const (
	// bookmarkInterval is the same as the watch cache's.
	bookmarkInterval = time.Minute
	// handOverDelay gives each watcher a bookmark from after the start of upstream's
	// watch cache, so that it can resume there without listing again.
	handOverDelay = 2*bookmarkInterval + 10*time.Second
	// drainDelay lets the last events through once a CRD has changed or gone, as upstream does.
	drainDelay = time.Second
)

// Dormant keeps the requests of the garbage collector, the quota controller and the namespace
// controller, which visit every kind, from upstream's handler. That handler builds validators,
// CEL programs and watch caches at a kind's first request.
//
// Lists and watches of metadata need none of that, and are served from the datastore by upstream's
// uncached storage. They are therefore right whether or not the kind is empty, and whoever writes to it.
type Dormant struct {
	// Next is upstream's handler of custom resources.
	Next                http.Handler
	MinRequestTimeout   time.Duration
	MaxRequestBodyBytes int64

	crds      listers.CustomResourceDefinitionLister
	datastore *datastore

	mu    sync.Mutex
	kinds map[string]*kind
}

// kind is one generation of a CRD.
type kind struct {
	crd   *apiextv1.CustomResourceDefinition
	store func() (*registry.Store, error)
	// held ends the watches that are served here.
	held    context.Context
	release context.CancelFunc
	// awake says that upstream has built its state, so that nothing is left to save.
	awake bool
}

// Start must be called before the first request. It works until ctx ends.
func (d *Dormant) Start(ctx context.Context, crds cache.SharedIndexInformer, options generic.RESTOptionsGetter) error {
	d.crds = listers.NewCustomResourceDefinitionLister(crds.GetIndexer())
	d.datastore, d.kinds = &datastore{ctx: ctx, options: options}, map[string]*kind{}
	changed := func(crd any) {
		if name, err := cache.DeletionHandlingMetaNamespaceKeyFunc(crd); err == nil {
			d.lookUp(name)
		}
	}
	_, err := crds.AddEventHandler(cache.ResourceEventHandlerFuncs{
		DeleteFunc: changed, UpdateFunc: func(_, crd any) { changed(crd) },
	})
	return err
}

// lookUp returns nil for a kind that is not established, and retires an outdated generation.
func (d *Dormant) lookUp(name string) (current *kind, awake bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	crd, err := d.crds.Get(name)
	exists := err == nil && apihelpers.IsCRDConditionTrue(crd, apiextv1.Established)
	current = d.kinds[name]
	if current != nil && (!exists || crd.UID != current.crd.UID || crd.Generation != current.crd.Generation) {
		time.AfterFunc(drainDelay, current.release)
		delete(d.kinds, name)
		current = nil
	}
	if !exists {
		return nil, false
	}
	if current == nil {
		current = &kind{crd: crd, store: sync.OnceValues(func() (*registry.Store, error) { return d.datastore.open(crd) })}
		current.held, current.release = context.WithCancel(context.Background())
		d.kinds[name] = current
	}
	return current, current.awake
}

func (d *Dormant) wake(k *kind) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if !k.awake {
		k.awake = true
		time.AfterFunc(handOverDelay, k.release)
	}
}

func (d *Dormant) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	info, found := request.RequestInfoFrom(r.Context())
	// The CRDs themselves are served further down the chain, and no CRD can take their place.
	if !found || !info.IsResourceRequest || info.APIGroup == apiextv1.GroupName {
		d.Next.ServeHTTP(w, r)
		return
	}
	k, awake := d.lookUp(info.Resource + "." + info.APIGroup)
	if k != nil && k.held.Err() == nil {
		if handler := d.handlerFor(k, awake, r, info); handler != nil {
			handler(w, r)
			return
		}
		// A client that has given up is no reason to build anything.
		if !awake && r.Context().Err() != nil {
			http.Error(w, r.Context().Err().Error(), http.StatusGatewayTimeout)
			return
		}
		d.wake(k)
	}
	d.Next.ServeHTTP(w, r)
}
