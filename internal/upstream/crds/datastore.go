package crds

import (
	"context"
	"errors"
	"path"
	"sync"
	"time"

	"go.etcd.io/etcd/client/pkg/v3/transport"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/kubernetes"
	"go.uber.org/zap"
	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apiserver/pkg/registry/generic"
	"k8s.io/apiserver/pkg/registry/generic/registry"
	"k8s.io/apiserver/pkg/server/egressselector"
	"k8s.io/apiserver/pkg/storage"
	"k8s.io/apiserver/pkg/storage/etcd3"
	"k8s.io/apiserver/pkg/storage/feature"
	"k8s.io/apiserver/pkg/storage/storagebackend"
	"k8s.io/apiserver/pkg/storage/value/encrypt/identity"
)

// datastore opens upstream's uncached storage for any number of kinds, over one connection.
type datastore struct {
	ctx     context.Context
	options generic.RESTOptionsGetter

	mu     sync.Mutex
	client *kubernetes.Client
}

// open returns a store that can only list and watch.
func (d *datastore) open(crd *apiextv1.CustomResourceDefinition) (*registry.Store, error) {
	names := crd.Status.AcceptedNames
	resource := schema.GroupResource{Group: crd.Spec.Group, Resource: names.Plural}
	options, err := d.options.GetRESTOptions(resource, nil)
	if err != nil {
		return nil, err
	}
	config := options.StorageConfig
	client, err := d.connect(config.Transport)
	if err != nil {
		return nil, err
	}
	// Metadata is the same in every version.
	version := schema.GroupVersion{Group: crd.Spec.Group, Version: crd.Spec.Versions[0].Name}
	prefix := path.Join("/", options.ResourcePrefix)
	store := &registry.Store{
		DefaultQualifiedResource: resource,

		NewFunc:     func() runtime.Object { return ofKind(&unstructured.Unstructured{}, version, names.Kind) },
		NewListFunc: func() runtime.Object { return ofKind(&unstructured.UnstructuredList{}, version, names.ListKind) },
		KeyRootFunc: func(ctx context.Context) string { return registry.NamespaceKeyRootFunc(ctx, prefix) },
		PredicateFunc: func(label labels.Selector, field fields.Selector) storage.SelectionPredicate {
			return storage.SelectionPredicate{Label: label, Field: field, GetAttrs: storage.DefaultNamespaceScopedAttr}
		},
	}
	transformer, versioner := config.Transformer, storage.APIObjectVersioner{}
	if transformer == nil {
		transformer = identity.NewEncryptCheckTransformer()
	}
	store.Storage.Storage, err = etcd3.New(client, nil, config.Codec, store.NewFunc, store.NewListFunc, config.Prefix,
		prefix, resource, transformer, config.LeaseManagerConfig, etcd3.NewDefaultDecoder(config.Codec, versioner), versioner)
	return store, err
}

func ofKind(object runtime.Object, version schema.GroupVersion, kind string) runtime.Object {
	object.GetObjectKind().SetGroupVersionKind(version.WithKind(kind))
	return object
}

func (d *datastore) connect(address storagebackend.TransportConfig) (*kubernetes.Client, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.client != nil {
		return d.client, nil
	}
	if address.EgressLookup != nil {
		if dialer, err := address.EgressLookup(egressselector.Etcd.AsNetworkContext()); dialer != nil || err != nil {
			return nil, errors.New("only upstream knows the way to a datastore behind a proxy")
		}
	}
	config := clientv3.Config{
		Context: d.ctx, Endpoints: address.ServerList, Logger: zap.NewNop(),
		DialKeepAliveTime: 30 * time.Second, DialKeepAliveTimeout: 10 * time.Second,
	}
	var err error
	if address.CertFile != "" || address.KeyFile != "" || address.TrustedCAFile != "" {
		files := transport.TLSInfo{CertFile: address.CertFile, KeyFile: address.KeyFile, TrustedCAFile: address.TrustedCAFile}
		config.TLS, err = files.ClientConfig()
	}
	if err != nil {
		return nil, err
	}
	client, err := kubernetes.New(config)
	if err != nil {
		return nil, err
	}
	d.client = client
	go func() {
		defer client.Close()
		wait.UntilWithContext(d.ctx, d.requestBookmarks, bookmarkInterval)
	}()
	return client, nil
}

// requestBookmarks reaches every watch, since they share a stream. Without bookmarks,
// a watcher of an empty kind would fall behind compaction and have to list again.
func (d *datastore) requestBookmarks(ctx context.Context) {
	if feature.DefaultFeatureSupportChecker.Supports(storage.RequestWatchProgress) {
		ctx, cancel := context.WithTimeout(clientv3.WithRequireLeader(ctx), bookmarkInterval)
		defer cancel()
		_ = d.client.RequestProgress(ctx)
	}
}
