package kubeclient

import (
	"cmp"
	"context"
	"errors"
	"log/slog"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/cache"

	"knarr/internal/base/retry"
	"knarr/internal/base/wakeup"
)

// OnlyNamed narrows a factory's informers to objects of one name.
func OnlyNamed(name string) informers.SharedInformerOption {
	return informers.WithTweakListOptions(func(options *metav1.ListOptions) {
		options.FieldSelector = fields.OneTermEqualSelector("metadata.name", name).String()
	})
}

// OnlyLabelled narrows a factory's informers to objects that match a label selector.
func OnlyLabelled(selector string) informers.SharedInformerOption {
	return informers.WithTweakListOptions(func(options *metav1.ListOptions) { options.LabelSelector = selector })
}

// IgnoreNotFound returns nil for the API's NotFound error, and any other error unchanged.
func IgnoreNotFound(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// OnChange calls changed whenever an informer sees an object added, updated or deleted.
func OnChange(source cache.SharedInformer, changed func()) error {
	signal := func(any) { changed() }
	_, err := source.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: signal, DeleteFunc: signal, UpdateFunc: func(_, object any) { signal(object) },
	})
	return err
}

// Follow runs informers until ctx ends, and has them cache only what trim leaves of each object.
// It calls changed after each change, and once all are filled, since no event says that.
func Follow(ctx context.Context, trim cache.TransformFunc, changed func(), sources ...cache.SharedInformer) error {
	for _, source := range sources {
		if err := errors.Join(source.SetTransform(trim), OnChange(source, changed)); err != nil {
			return err
		}
		go source.RunWithContext(ctx)
	}
	go func() {
		for _, source := range sources {
			cache.WaitFor(ctx, "", source.HasSyncedChecker())
		}
		changed()
	}()
	return nil
}

// ObjectHandler passes handle the last known state of each object that is added, updated or deleted.
func ObjectHandler(handle func(metav1.Object)) cache.ResourceEventHandlerFuncs {
	unwrap := func(item any) {
		if tombstone, missed := item.(cache.DeletedFinalStateUnknown); missed {
			item = tombstone.Obj
		}
		if object, ok := item.(metav1.Object); ok {
			handle(object)
		}
	}
	return cache.ResourceEventHandlerFuncs{
		AddFunc: unwrap, DeleteFunc: unwrap, UpdateFunc: func(_, object any) { unwrap(object) },
	}
}

// Cached lists the objects in a store, all of which must be of type T.
func Cached[T metav1.Object](store cache.Store) (objects []T) {
	for _, object := range store.List() {
		objects = append(objects, object.(T))
	}
	return objects
}

// Reconcile calls sync once the started informers are filled and after each
// change that they see, until ctx ends. Changes that come faster than sync are
// merged, and a failed sync is retried as "waiting for WHAT".
func Reconcile(
	ctx context.Context, log *slog.Logger, what string, sync func() error, sources ...cache.SharedInformer,
) error {
	return ReconcileOn(ctx, log, what, wakeup.New(), sync, sources...)
}

// ReconcileOn is Reconcile with a signal that others may raise too.
func ReconcileOn(
	ctx context.Context, log *slog.Logger, what string, changed wakeup.Signal, sync func() error,
	sources ...cache.SharedInformer,
) error {
	for _, source := range sources {
		if err := OnChange(source, changed.Raise); err != nil {
			return err
		}
		if !cache.WaitFor(ctx, "", source.HasSyncedChecker()) {
			return nil
		}
	}
	for {
		if err := retry.Until(ctx, log, what, sync); err != nil {
			return err
		}
		if !changed.Await(ctx) {
			return nil
		}
	}
}

// Await returns once found reports true, or with an error when ctx ends. It asks
// when the started informers are filled, and after each change that they see.
func Await(ctx context.Context, found func() bool, sources ...cache.SharedInformer) error {
	waiting, done := context.WithCancel(ctx)
	defer done()
	err := Reconcile(waiting, slog.New(slog.DiscardHandler), "", func() error {
		if found() {
			done()
		}
		return nil
	}, sources...)
	return cmp.Or(err, context.Cause(ctx))
}
