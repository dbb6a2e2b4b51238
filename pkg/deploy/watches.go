package deploy

import (
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/rancher/wrangler/v3/pkg/apply"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/metadata/metadatainformer"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"knarr/internal/addon/gatewayapi"
	"knarr/internal/addon/health"
	"knarr/internal/addon/live"
	"knarr/internal/base/kubeclient"
	"knarr/internal/base/retry"
	k3sv1 "knarr/pkg/apis/k3s/v1"
)

// gatherTime merges the events of a rollout into fewer passes.
const gatherTime = 100 * time.Millisecond

// watches wakes Addons when the cluster changes. Of managed objects it holds
// only names, versions and owners.
type watches struct {
	d           *deployer
	metadata    metadata.Interface
	addons      cache.SharedIndexInformer
	namespaces  cache.SharedIndexInformer
	definitions cache.SharedIndexInformer

	mu      sync.Mutex
	managed map[schema.GroupVersionResource]cache.SharedIndexInformer
	// groupChanges says when the kinds of each API group last changed.
	groupChanges map[string]time.Time
}

func newWatches(d *deployer, api *rest.Config) (*watches, error) {
	client, err := metadata.NewForConfig(api)
	addons := cache.NewSharedIndexInformer(&cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			return d.addons.List(ctx, options)
		},
		WatchFuncWithContext: d.addons.Watch,
	}, &k3sv1.Addon{}, 0, nil)
	w := &watches{
		d: d, metadata: client, addons: addons,
		managed:      map[schema.GroupVersionResource]cache.SharedIndexInformer{},
		groupChanges: map[string]time.Time{},
	}
	w.namespaces = w.informer(corev1.SchemeGroupVersion.WithResource("namespaces"), "")
	w.definitions = w.informer(live.CRDs(), "")
	return w, err
}

// start returns once the existing Addons are known.
func (w *watches) start(ctx context.Context) error {
	// The informer would back off for a second while the CRD is being established.
	err := retry.Until(ctx, w.d.log, "the Addon kind", func() error {
		_, err := w.d.addons.List(ctx, metav1.ListOptions{Limit: 1})
		return err
	})
	if err != nil {
		return err
	}
	apiServices := schema.GroupVersionResource{Group: "apiregistration.k8s.io", Version: "v1", Resource: "apiservices"}
	err = errors.Join(
		runInformer(ctx, w.addons, func(addon metav1.Object) { w.d.queue.AddAfter(addon.GetName(), gatherTime) }),
		runInformer(ctx, w.namespaces, func(metav1.Object) { w.wakeWaitingSoon() }),
		runInformer(ctx, w.definitions, w.kindsChanged),
		runInformer(ctx, w.informer(apiServices, ""), w.kindsChanged),
	)
	if err != nil {
		return err
	}
	cache.WaitFor(ctx, "", w.addons.HasSyncedChecker())
	return ctx.Err()
}

func (w *watches) wakeWaitingSoon() { time.AfterFunc(gatherTime, w.d.tracker.wakeWaiting) }

// kindsChanged takes a CRD or an APIService, whose name ends in its API group.
func (w *watches) kindsChanged(definition metav1.Object) {
	_, group, _ := strings.Cut(definition.GetName(), ".")
	w.d.cluster.ForgetKinds()
	if group == gatewayapi.Group {
		w.d.gateways.changed.Raise()
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.groupChanges[group] = time.Now()
	w.wakeWaitingSoon()
}

func (w *watches) groupChangedAt(group string) time.Time {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.groupChanges[group]
}

// namespacePhase returns "" if no such Namespace is known.
func (w *watches) namespacePhase(name string) corev1.NamespacePhase {
	item, _, _ := w.namespaces.GetStore().GetByKey(name)
	switch namespace, found := item.(metav1.Object); {
	case !found:
		return ""
	case namespace.GetDeletionTimestamp() != nil:
		return corev1.NamespaceTerminating
	}
	return corev1.NamespaceActive
}

func (w *watches) addon(name string) *k3sv1.Addon {
	item, _, _ := w.addons.GetStore().GetByKey(metav1.NamespaceSystem + "/" + name)
	addon, _ := item.(*k3sv1.Addon)
	return addon
}

func (w *watches) addonNames() []string {
	var names []string
	for _, key := range w.addons.GetStore().ListKeys() {
		if name, err := cache.ParseObjectName(key); err == nil {
			names = append(names, name.Name)
		}
	}
	return names
}

// version returns a managed object's last known resource version, or "". It
// starts watching the object's kind, for as long as that is served.
func (w *watches) version(ctx context.Context, target live.Target) string {
	w.mu.Lock()
	defer w.mu.Unlock()
	informer := w.managed[target.Resource]
	if informer == nil {
		informer = w.watchManaged(ctx, target.Resource)
	}
	item, _, _ := informer.GetStore().GetByKey(cache.NewObjectName(target.Namespace, target.Name).String())
	if object, found := item.(metav1.Object); found {
		return object.GetResourceVersion()
	}
	return ""
}

func (w *watches) watchManaged(ctx context.Context, resource schema.GroupVersionResource) cache.SharedIndexInformer {
	ctx, stop := context.WithCancel(ctx)
	informer := w.informer(resource, live.ManagedSelector)
	w.managed[resource] = informer
	// These calls fail only on an informer that has been started or stopped.
	_ = informer.SetWatchErrorHandler(func(_ *cache.Reflector, err error) {
		if apierrors.IsNotFound(err) {
			stop()
			w.mu.Lock()
			defer w.mu.Unlock()
			delete(w.managed, resource)
		}
	})
	_ = runInformer(ctx, informer, func(object metav1.Object) {
		if owner := live.OwnerOf(object); owner != "" {
			w.d.queue.AddAfter(owner, gatherTime)
		}
		if resource.Resource == "helmcharts" {
			config := k3sv1.ObjectKey{
				Kind:      schema.ParseGroupKind(health.HelmChartConfig),
				Namespace: object.GetNamespace(), Name: object.GetName(),
			}
			for _, addon := range w.d.tracker.othersDeclaring(config, "") {
				w.d.queue.AddAfter(addon, gatherTime)
			}
		}
	})
	return informer
}

func (w *watches) informer(resource schema.GroupVersionResource, selector string) cache.SharedIndexInformer {
	return w.informerOf(resource, metav1.NamespaceAll, metav1.ListOptions{LabelSelector: selector})
}

func (w *watches) informerOf(
	resource schema.GroupVersionResource, namespace string, only metav1.ListOptions,
) cache.SharedIndexInformer {
	informer := metadatainformer.NewFilteredMetadataInformer(w.metadata, resource, namespace, 0, nil,
		func(options *metav1.ListOptions) {
			options.LabelSelector, options.FieldSelector = only.LabelSelector, only.FieldSelector
		}).Informer()
	_ = informer.SetTransform(func(item any) (any, error) {
		if object, ok := item.(*metav1.PartialObjectMetadata); ok {
			object.ManagedFields = nil
			delete(object.Annotations, apply.LabelApplied)
			delete(object.Annotations, corev1.LastAppliedConfigAnnotation)
		}
		return item, nil
	})
	return informer
}

// runInformer starts an informer that reports each object before and after a change.
func runInformer(ctx context.Context, informer cache.SharedIndexInformer, changed func(metav1.Object)) error {
	handler := kubeclient.ObjectHandler(changed)
	handler.UpdateFunc = func(before, after any) {
		handler.AddFunc(before)
		handler.AddFunc(after)
	}
	_, err := informer.AddEventHandler(handler)
	go informer.RunWithContext(ctx)
	return err
}
