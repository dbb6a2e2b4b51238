package upstream

import (
	"context"
	"reflect"
	"slices"
	"sync/atomic"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/server/storage"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
)

// apiServerResync is the resync period of the apiserver's informers. Once they run, no handler gets a shorter one.
const apiServerResync = 10 * time.Minute

// SharedInformers lends the apiserver's informers to the other components of its process, which saves each of them a
// watch and a copy of every object. These informers hold all objects of their kinds, without managedFields.
type SharedInformers struct {
	host   string
	lender atomic.Pointer[lender]
}

// lender is the apiserver's factory, with the kinds that it watches for as long as it runs.
type lender struct {
	informers.SharedInformerFactory
	lasting map[reflect.Type]bool
}

// NewSharedInformers takes the apiserver's address, as it is in the kubeconfigs of its own host.
func NewSharedInformers(host string) *SharedInformers { return &SharedInformers{host: host} }

// adopt takes the apiserver's factory before it starts, and adds what both the scheduler and the controller-manager
// would watch. The apiserver is not ready until these informers are, so only kinds that it serves may be added.
func (s *SharedInformers) adopt(factory informers.SharedInformerFactory, served storage.APIResourceConfigSource) error {
	if s == nil {
		return nil
	}
	for _, resource := range []schema.GroupVersionResource{
		corev1.SchemeGroupVersion.WithResource("replicationcontrollers"),
		appsv1.SchemeGroupVersion.WithResource("replicasets"),
		appsv1.SchemeGroupVersion.WithResource("statefulsets"),
		policyv1.SchemeGroupVersion.WithResource("poddisruptionbudgets"),
		storagev1.SchemeGroupVersion.WithResource("csinodes"),
		storagev1.SchemeGroupVersion.WithResource("csidrivers"),
		storagev1.SchemeGroupVersion.WithResource("csistoragecapacities"),
	} {
		if !served.ResourceEnabled(resource) {
			continue
		}
		if _, err := factory.ForResource(resource); err != nil {
			return err
		}
	}
	return nil
}

// start runs the factory's informers until ctx ends, and offers just those. An admission policy
// may add one for its parameters later, but that one stops when the policy is deleted.
func (s *SharedInformers) start(ctx context.Context, factory informers.SharedInformerFactory) {
	if s != nil {
		factory.StartWithContext(ctx)
		s.lender.Store(&lender{factory, startedKinds(factory)})
	}
}

// startedKinds tells for each started informer whether it has synced, without waiting.
func startedKinds(factory informers.SharedInformerFactory) map[reflect.Type]bool {
	now := make(chan struct{})
	close(now)
	return factory.WaitForCacheSync(now)
}

// Factory returns a factory that has informers of its own only for the kinds that the apiserver does not watch.
// Call it once the apiserver is ready.
func (s *SharedInformers) Factory(client kubernetes.Interface) informers.SharedInformerFactory {
	factory := informers.NewSharedInformerFactory(client, 0)
	s.lend(factory, s.host, 0)
	return factory
}

// lend gives a factory the running informers of the kinds for which it has none yet, but for the exceptions.
// host is the apiserver that the factory would watch. Handlers get no event until the factory is started.
func (s *SharedInformers) lend(
	borrower informers.SharedInformerFactory, host string, resync time.Duration, except ...reflect.Type,
) {
	if s == nil || host != s.host || s.lender.Load() == nil || (resync != 0 && resync < apiServerResync) {
		return
	}
	lender, gate := s.lender.Load(), newHandlerGate()
	for kind, synced := range startedKinds(lender) {
		_, lasts := lender.lasting[kind]
		example, isObject := reflect.TypeAssert[runtime.Object](reflect.New(kind.Elem()))
		if !synced || !lasts || !isObject || slices.Contains(except, kind) {
			continue
		}
		borrower.InformerFor(example, func(kubernetes.Interface, time.Duration) cache.SharedIndexInformer {
			return &informerView{SharedIndexInformer: lender.InformerFor(example, nil), gate: gate, resync: &resync}
		})
	}
}
