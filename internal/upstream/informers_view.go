package upstream

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"k8s.io/client-go/tools/cache"
)

// handlerGate holds events back while a controller is built. Upstream's constructors count on informers that do
// not run yet: they add their handlers first, and set the fields that those use later.
type handlerGate struct {
	once    sync.Once
	settled chan struct{}
	// passes is written before settled is closed.
	passes bool
}

func newHandlerGate() *handlerGate { return &handlerGate{settled: make(chan struct{})} }

// settle lets all events through from now on, or drops them all if the controller could not be built.
func (g *handlerGate) settle(passes bool) {
	g.once.Do(func() {
		g.passes = passes
		close(g.settled)
	})
}

func (g *handlerGate) wait() bool {
	<-g.settled
	return g.passes
}

// gatedHandler delays no other handler, because an informer queues events for each of them.
type gatedHandler struct {
	gate *handlerGate
	next cache.ResourceEventHandler
}

func (h gatedHandler) OnAdd(object any, isInInitialList bool) {
	if h.gate.wait() {
		h.next.OnAdd(object, isInInitialList)
	}
}

func (h gatedHandler) OnUpdate(old, current any) {
	if h.gate.wait() {
		h.next.OnUpdate(old, current)
	}
}

func (h gatedHandler) OnDelete(object any) {
	if h.gate.wait() {
		h.next.OnDelete(object)
	}
}

// informerView makes an informer that already runs look like a new one.
type informerView struct {
	cache.SharedIndexInformer
	gate *handlerGate
	// resync is for handlers that name no period. Nil leaves them the informer's.
	resync *time.Duration

	mu sync.Mutex
	// behind are the handlers that may not have had all the objects yet.
	behind []cache.ResourceEventHandlerRegistration
}

func (v *informerView) Run(<-chan struct{})                    { v.gate.settle(true) }
func (v *informerView) RunWithContext(context.Context)         { v.gate.settle(true) }
func (v *informerView) SetTransform(cache.TransformFunc) error { return nil }

func (v *informerView) AddEventHandler(
	handler cache.ResourceEventHandler,
) (cache.ResourceEventHandlerRegistration, error) {
	return v.AddEventHandlerWithOptions(handler, cache.HandlerOptions{})
}

func (v *informerView) AddEventHandlerWithResyncPeriod(
	handler cache.ResourceEventHandler, period time.Duration,
) (cache.ResourceEventHandlerRegistration, error) {
	return v.AddEventHandlerWithOptions(handler, cache.HandlerOptions{ResyncPeriod: &period})
}

func (v *informerView) AddEventHandlerWithOptions(
	handler cache.ResourceEventHandler, options cache.HandlerOptions,
) (cache.ResourceEventHandlerRegistration, error) {
	options.ResyncPeriod = cmp.Or(options.ResyncPeriod, v.resync)
	added, err := v.SharedIndexInformer.AddEventHandlerWithOptions(gatedHandler{v.gate, handler}, options)
	if err != nil {
		return nil, err
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	v.behind = append(v.behind, added)
	return added, nil
}

func (v *informerView) RemoveEventHandler(removed cache.ResourceEventHandlerRegistration) error {
	v.mu.Lock()
	v.behind = slices.DeleteFunc(v.behind, func(r cache.ResourceEventHandlerRegistration) bool { return r == removed })
	v.mu.Unlock()
	return v.SharedIndexInformer.RemoveEventHandler(removed)
}

// HasSynced waits for the handlers too. Those of a new informer get the objects as its cache fills, but here the cache
// is full from the start, and the garbage collector must not take that to mean that it knows every dependent.
func (v *informerView) HasSynced() bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.behind = slices.DeleteFunc(v.behind, cache.ResourceEventHandlerRegistration.HasSynced)
	return len(v.behind) == 0 && v.SharedIndexInformer.HasSynced()
}

func (v *informerView) GetController() cache.Controller {
	return controllerView{v.SharedIndexInformer.GetController(), v}
}

type controllerView struct {
	cache.Controller
	informer *informerView
}

func (c controllerView) HasSynced() bool { return c.informer.HasSynced() }
