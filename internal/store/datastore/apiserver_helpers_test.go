package datastore

import (
	"context"
	"errors"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/k3s-io/kine/pkg/server"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/kubernetes"
	"k8s.io/apimachinery/pkg/api/apitesting"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apiserver/pkg/apis/example"
	examplev1 "k8s.io/apiserver/pkg/apis/example/v1"
	"k8s.io/apiserver/pkg/storage"
	"k8s.io/apiserver/pkg/storage/etcd3"
	upstream "k8s.io/apiserver/pkg/storage/testing"
	"k8s.io/apiserver/pkg/storage/value"
	"k8s.io/utils/clock"

	"knarr/internal/store/sqlitestore"
)

const valuePrefix = "test!"

// apiStorage is the apiserver's storage layer on a backend, with the hooks that its tests ask for.
type apiStorage struct {
	storage.Interface
	client      *kubernetes.Client
	lists       *upstream.KubernetesRecorder
	keyPrefix   string
	codec       runtime.Codec
	plain       *upstream.PrefixTransformer
	transformer *swappable
}

// newAPIStorage reaches the backend as a server's apiserver does.
func newAPIStorage(t *testing.T, backend server.Backend, keyPrefix string) *apiStorage {
	local, isSQLite := backend.(*sqlitestore.Store)
	if !isSQLite {
		session, err := (&Store{Client: clientOf(t, backend).Client}).Session()
		must(t, err)
		return apiStorageOn(t, forKubernetes(t, session), keyPrefix)
	}
	return apiStorageOn(t, forKubernetes(t, DirectSession(local, time.Second)), keyPrefix)
}

func forKubernetes(t *testing.T, session *clientv3.Client) *kubernetes.Client {
	t.Cleanup(func() { session.Close() })
	client := &kubernetes.Client{Client: session}
	client.Kubernetes = client
	return client
}

func apiStorageOn(t *testing.T, client *kubernetes.Client, keyPrefix string) *apiStorage {
	scheme := runtime.NewScheme()
	metav1.AddToGroupVersion(scheme, metav1.SchemeGroupVersion)
	must(t, errors.Join(example.AddToScheme(scheme), examplev1.AddToScheme(scheme)))
	s := &apiStorage{
		client: client, keyPrefix: keyPrefix,
		codec: apitesting.TestCodec(serializer.NewCodecFactory(scheme), examplev1.SchemeGroupVersion),
		plain: upstream.NewPrefixTransformer([]byte(valuePrefix), false), transformer: &swappable{},
	}
	s.transformer.swap(s.plain)
	s.lists = upstream.NewKubernetesRecorder(s.client.Kubernetes)
	s.client.KV, s.client.Kubernetes = upstream.NewKVRecorder(s.client.KV, s.lists), s.lists

	compactor := etcd3.NewCompactor(s.client.Client, 0, clock.RealClock{}, nil)
	t.Cleanup(compactor.Stop)
	versioner := storage.APIObjectVersioner{}
	store, err := etcd3.New(s.client, compactor, s.codec,
		func() runtime.Object { return &example.Pod{} }, func() runtime.Object { return &example.PodList{} },
		keyPrefix, "/pods/", schema.GroupResource{Resource: "pods"}, s.transformer,
		etcd3.NewDefaultLeaseManagerConfig(), etcd3.NewDefaultDecoder(s.codec, versioner), versioner)
	must(t, err)
	t.Cleanup(store.Close)
	s.Interface = store
	return s
}

// swappable lets a test change how values are stored while watches run.
type swappable struct {
	current atomic.Pointer[value.Transformer]
}

func (s *swappable) swap(next value.Transformer) (undo func()) {
	before := s.current.Swap(&next)
	return func() { s.current.Store(before) }
}

func (s *swappable) TransformFromStorage(ctx context.Context, data []byte, about value.Context) ([]byte, bool, error) {
	return (*s.current.Load()).TransformFromStorage(ctx, data, about)
}

func (s *swappable) TransformToStorage(ctx context.Context, data []byte, about value.Context) ([]byte, error) {
	return (*s.current.Load()).TransformToStorage(ctx, data, about)
}

func (s *apiStorage) UpdatePrefixTransformer(modify upstream.PrefixTransformerModifier) func() {
	return s.transformer.swap(modify(upstream.NewPrefixTransformer([]byte(valuePrefix), false)))
}

func (s *apiStorage) UpdateTransformer(modify upstream.TransformerModifier) func() {
	return s.transformer.swap(modify(s.plain))
}

// setUnreadable makes stored values fail to load, or load again.
func (s *apiStorage) setUnreadable(unreadable bool) {
	if unreadable {
		s.transformer.swap(upstream.NewPrefixTransformer([]byte("other!"), false))
	} else {
		s.transformer.swap(s.plain)
	}
}

// corruption returns the error by which the apiserver knows a damaged object.
func corruption(ctx context.Context) error {
	unreadable := etcd3.WithCorruptObjErrorHandlingTransformer(upstream.NewPrefixTransformer([]byte(valuePrefix), false))
	_, _, err := unreadable.TransformFromStorage(ctx, []byte("damaged"), value.DefaultContext{})
	return err
}

func (s *apiStorage) checkStored(ctx context.Context, t *testing.T, key string) {
	found, err := s.client.KV.Get(ctx, s.keyPrefix+key)
	must(t, err)
	if len(found.Kvs) != 1 {
		t.Fatalf("%s has %d values", key, len(found.Kvs))
	}
	var pod example.Pod
	must(t, runtime.DecodeInto(s.codec, found.Kvs[0].Value[len(valuePrefix):], &pod))
	if pod.ResourceVersion != "" {
		t.Errorf("%s is stored with a resource version", key)
	}
}

// checkReads fails if a paged list has loaded more or fewer objects than its pages needed.
func (s *apiStorage) checkReads(t *testing.T, _, needed uint64) {
	if reads := s.plain.GetReadsAndReset(); reads != needed {
		t.Errorf("%d objects were loaded, not %d", reads, needed)
	}
}

func (s *apiStorage) writeElsewhere(ctx context.Context, t *testing.T) int64 {
	written, err := s.client.Put(ctx, "/elsewhere", "x")
	must(t, err)
	return written.Header.Revision
}

// compact does what the apiserver does every five minutes, and waits until it has noticed.
func (s *apiStorage) compact(ctx context.Context, t *testing.T, resourceVersion string) {
	revision, err := strconv.ParseInt(resourceVersion, 10, 64)
	must(t, err)
	record, err := s.client.KV.Get(ctx, "compact_rev_key", clientv3.WithLimit(1))
	must(t, err)
	var version int64
	if len(record.Kvs) > 0 {
		version = record.Kvs[0].Version
	}
	_, _, _, err = etcd3.Compact(ctx, s.client.Client, version, revision)
	must(t, err)
	must(t, wait.PollUntilContextTimeout(ctx, 20*time.Millisecond, wait.ForeverTestTimeout,
		true, func(context.Context) (bool, error) {
			return s.CompactRevision() == revision, nil
		}))
}
