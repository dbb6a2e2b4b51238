package deploy

import (
	"context"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"

	"knarr/internal/base/kubeclient"
	k3sv1 "knarr/pkg/apis/k3s/v1"
)

// inputWatches wakes an Addon when a ConfigMap, Secret or ServiceAccount changes that its last pass
// depended on. Each has its own watch of metadata, so that the cluster's other Secrets cost nothing.
type inputWatches struct {
	d *deployer

	mu      sync.Mutex
	watched map[k3sv1.ObjectReference]*inputWatch
}

type inputWatch struct {
	informer cache.SharedIndexInformer
	stop     context.CancelFunc
	addons   sets.Set[string]
}

// follow replaces the list of an Addon's inputs.
func (w *inputWatches) follow(ctx context.Context, addon string, inputs []k3sv1.Input) {
	w.mu.Lock()
	defer w.mu.Unlock()
	wanted := sets.New[k3sv1.ObjectReference]()
	for _, input := range inputs {
		wanted.Insert(input.ObjectReference)
		watch := w.watched[input.ObjectReference]
		if watch == nil {
			watch = w.start(ctx, input.ObjectReference)
		} else if !watch.addons.Has(addon) && !watch.isAt(input) {
			// It may have changed since it was read, and the event has passed.
			w.d.queue.AddAfter(addon, gatherTime)
		}
		watch.addons.Insert(addon)
	}
	for ref, watch := range w.watched {
		if !wanted.Has(ref) && watch.addons.Delete(addon).Len() == 0 {
			watch.stop()
			delete(w.watched, ref)
		}
	}
}

// start needs the lock.
func (w *inputWatches) start(ctx context.Context, ref k3sv1.ObjectReference) *inputWatch {
	resource, _ := meta.UnsafeGuessKindToResource(schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind))
	named := metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("metadata.name", ref.Name).String()}
	watch := &inputWatch{informer: w.d.watches.informerOf(resource, ref.Namespace, named), addons: sets.New[string]()}
	ctx, watch.stop = context.WithCancel(ctx)
	w.watched[ref] = watch
	// This fails only on an informer that has been stopped.
	_ = runInformer(ctx, watch.informer, func(metav1.Object) {
		w.mu.Lock()
		defer w.mu.Unlock()
		for addon := range watch.addons {
			w.d.queue.AddAfter(addon, gatherTime)
		}
	})
	return watch
}

// areCurrent reports whether the objects are known to be as they were read.
func (w *inputWatches) areCurrent(inputs []k3sv1.Input) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return !slices.ContainsFunc(inputs, func(input k3sv1.Input) bool {
		watch := w.watched[input.ObjectReference]
		return watch == nil || !watch.isAt(input)
	})
}

func (w *inputWatch) isAt(input k3sv1.Input) bool {
	synced, version := w.informer.HasSynced(), ""
	for _, object := range kubeclient.Cached[metav1.Object](w.informer.GetStore()) {
		version = object.GetResourceVersion()
	}
	return synced && version == input.ResourceVersion
}
