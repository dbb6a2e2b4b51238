package apistorage

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/apitesting"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apiserver/pkg/apis/example"
	examplev1 "k8s.io/apiserver/pkg/apis/example/v1"
	"k8s.io/apiserver/pkg/storage"
	"k8s.io/apiserver/pkg/storage/cacher"
	etcdfeature "k8s.io/apiserver/pkg/storage/feature"
	"k8s.io/apiserver/pkg/storage/storagebackend"

	"knarr/internal/store/datastore"
	"knarr/internal/store/sqlitestore"
)

// allFeatures answers for a datastore that has no socket to be asked through.
type allFeatures struct {
	etcdfeature.FeatureSupportChecker
}

func (allFeatures) Supports(storage.Feature) bool { return true }

func TestMain(m *testing.M) {
	etcdfeature.DefaultFeatureSupportChecker = allFeatures{etcdfeature.DefaultFeatureSupportChecker}
	os.Exit(m.Run())
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func openSQLite(t *testing.T) *sqlitestore.Store {
	path := filepath.Join(t.TempDir(), "state.db")
	var workers sync.WaitGroup
	t.Cleanup(workers.Wait)
	store, err := sqlitestore.Open(t.Context(), slog.New(slog.DiscardHandler), &workers, path, "/registry/")
	must(t, err)
	return store
}

func openPods(t *testing.T, store *sqlitestore.Store) *cache {
	scheme := runtime.NewScheme()
	metav1.AddToGroupVersion(scheme, metav1.SchemeGroupVersion)
	must(t, errors.Join(example.AddToScheme(scheme), examplev1.AddToScheme(scheme)))
	codec := apitesting.TestCodec(serializer.NewCodecFactory(scheme), examplev1.SchemeGroupVersion)
	backend := storagebackend.NewDefaultConfig("/registry", codec).ForResource(schema.GroupResource{Resource: "pods"})
	pods, destroy, err := open(datastore.DirectSession(store, time.Minute), nil, backend, true, cacher.Config{
		GroupResource: backend.GroupResource, ResourcePrefix: "/pods/", Codec: codec,
		NewFunc:     func() runtime.Object { return &example.Pod{} },
		NewListFunc: func() runtime.Object { return &example.PodList{} },
		KeyFunc:     func(pod runtime.Object) (string, error) { return storage.NamespaceKeyFunc("/pods/", pod) },
		GetAttrsFunc: func(object runtime.Object) (labels.Set, fields.Set, error) {
			pod := object.(*example.Pod)
			return pod.Labels, fields.Set{
				"metadata.name": pod.Name, "metadata.namespace": pod.Namespace, "spec.nodeName": pod.Spec.NodeName,
			}, nil
		},
		Versioner: storage.APIObjectVersioner{}, EventsHistoryWindow: backend.EventsHistoryWindow,
	})
	must(t, err)
	t.Cleanup(destroy)
	return pods.(*cache)
}

func create(t *testing.T, pods *cache, name string, bytes int) (resourceVersion string) {
	pod := &example.Pod{ObjectMeta: metav1.ObjectMeta{
		Namespace: "a", Name: name, Annotations: map[string]string{"text": strings.Repeat("x", bytes)},
	}}
	must(t, pods.Create(t.Context(), "/pods/a/"+name, pod, pod, 0))
	return pod.ResourceVersion
}

func remove(t *testing.T, pods *cache, name string) {
	must(t, pods.Delete(t.Context(), "/pods/a/"+name, &example.Pod{}, nil,
		storage.ValidateAllObjectFunc, nil, storage.DeleteOptions{}))
}

// heartbeat moves the revision on, as a server's leases do.
func heartbeat(t *testing.T, store *sqlitestore.Store) {
	go func() {
		for ctx := t.Context(); ctx.Err() == nil; time.Sleep(10 * time.Second) {
			// It fails only at the end of the test.
			_, _ = store.Create(context.WithoutCancel(ctx), "/beats/"+time.Now().String(), nil, 0)
		}
	}()
}
