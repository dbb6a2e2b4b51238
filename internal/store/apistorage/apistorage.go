// Package apistorage puts together the apiserver's storage for each resource, from
// upstream's etcd store and watch cache. Unlike upstream's own assembly, it shares one way to the
// datastore, starts a watch cache with its first object, and lets go of old history.
package apistorage

import (
	"context"
	"reflect"
	"slices"
	"sync"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/kubernetes"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/features"
	"k8s.io/apiserver/pkg/registry/generic"
	"k8s.io/apiserver/pkg/server/egressselector"
	"k8s.io/apiserver/pkg/storage"
	"k8s.io/apiserver/pkg/storage/cacher"
	"k8s.io/apiserver/pkg/storage/etcd3"
	etcdfeature "k8s.io/apiserver/pkg/storage/feature"
	"k8s.io/apiserver/pkg/storage/storagebackend"
	"k8s.io/apiserver/pkg/storage/storagebackend/factory"
	"k8s.io/apiserver/pkg/storage/value/encrypt/identity"
	"k8s.io/apiserver/pkg/util/feature"
	clientcache "k8s.io/client-go/tools/cache"

	"knarr/internal/store/datastore"
)

// Through keeps all of upstream's settings, and changes the way of the resources that are in the store.
func Through(ctx context.Context, store *datastore.Store, upstream generic.RESTOptionsGetter) generic.RESTOptionsGetter {
	return getter{ctx, store, upstream}
}

type getter struct {
	ctx      context.Context
	store    *datastore.Store
	upstream generic.RESTOptionsGetter
}

func (g getter) GetRESTOptions(resource schema.GroupResource, example runtime.Object) (generic.RESTOptions, error) {
	options, err := g.upstream.GetRESTOptions(resource, example)
	if err != nil || !leadsTo(options.StorageConfig.Transport, g.store.Address()) {
		return options, err
	}
	// Upstream asks each client for the endpoints to check, and a session has none.
	etcdfeature.DefaultFeatureSupportChecker.CheckClient(g.ctx, g.store.Client, storage.RequestWatchProgress)
	cached := wantsCache(options)
	options.Decorator = func(
		backend *storagebackend.ConfigForResource, prefix string, key func(runtime.Object) (string, error),
		newObject, newList func() runtime.Object,
		attributes storage.AttrFunc, triggers storage.IndexerFuncs, indexers *clientcache.Indexers,
	) (storage.Interface, factory.DestroyFunc, error) {
		var compactor etcd3.Compactor
		if backend.CompactionInterval != 0 {
			// There is one for the process, which upstream stops.
			compactor = etcd3.StartCompactorPerEndpoint(g.store.Client, backend.CompactionInterval)
		}
		session, err := g.store.Session()
		if err != nil {
			return nil, nil, err
		}
		return open(session, compactor, backend, cached, cacher.Config{
			GroupResource: backend.GroupResource, ResourcePrefix: prefix, KeyFunc: key,
			NewFunc: newObject, NewListFunc: newList, Codec: backend.Codec, Versioner: storage.APIObjectVersioner{},
			GetAttrsFunc: attributes, IndexerFuncs: triggers, Indexers: indexers,
			EventsHistoryWindow: backend.EventsHistoryWindow,
		})
	}
	return options, nil
}

// leadsTo is false where the user's arguments name other servers, other credentials or a proxy.
func leadsTo(transport storagebackend.TransportConfig, store datastore.Address) bool {
	if transport.EgressLookup != nil {
		dial, err := transport.EgressLookup(egressselector.Etcd.AsNetworkContext())
		if dial != nil || err != nil {
			return false
		}
	}
	return slices.Equal(transport.ServerList, store.URLs) && transport.TrustedCAFile == store.CAFile &&
		transport.CertFile == store.CertFile && transport.KeyFile == store.KeyFile
}

// wantsCache tells what upstream has made of --watch-cache and --watch-cache-sizes.
func wantsCache(options generic.RESTOptions) bool {
	return reflect.ValueOf(options.Decorator).Pointer() != reflect.ValueOf(generic.UndecoratedStorage).Pointer()
}

// open takes over the session. destroy may be called more than once.
func open(
	session *clientv3.Client, compactor etcd3.Compactor, backend *storagebackend.ConfigForResource,
	cached bool, resource cacher.Config,
) (_ storage.Interface, destroy func(), _ error) {
	session.KV = etcd3.NewETCDLatencyTracker(session.KV)
	client := &kubernetes.Client{Client: session}
	client.Kubernetes = client
	transformer, decoder := backend.Transformer, etcd3.NewDefaultDecoder(backend.Codec, resource.Versioner)
	if transformer == nil {
		transformer = identity.NewEncryptCheckTransformer()
	}
	deletesCorrupt := feature.DefaultFeatureGate.Enabled(features.AllowUnsafeMalformedObjectDeletion)
	if deletesCorrupt {
		transformer = etcd3.WithCorruptObjErrorHandlingTransformer(transformer)
		decoder = etcd3.WithCorruptObjErrorHandlingDecoder(decoder)
	}
	watched := &meter{Codec: backend.Codec}
	store, err := etcd3.New(client, compactor, watched, resource.NewFunc, resource.NewListFunc, backend.Prefix,
		resource.ResourcePrefix, resource.GroupResource, transformer, backend.LeaseManagerConfig, decoder,
		resource.Versioner)
	if err != nil {
		session.Close()
		return nil, nil, err
	}
	closeStore := sync.OnceFunc(func() {
		store.Close()
		session.Close()
	})
	resource.Storage = store
	if deletesCorrupt {
		resource.Storage = etcd3.NewStoreWithUnsafeCorruptObjectDeletion(store, resource.GroupResource)
	}
	if !cached {
		return resource.Storage, closeStore, nil
	}
	front := newCache(resource, watched)
	destroy = func() {
		front.stop()
		closeStore()
	}
	if err := front.begin(session, backend.Prefix); err != nil {
		destroy()
		return nil, nil, err
	}
	return front, destroy, nil
}
