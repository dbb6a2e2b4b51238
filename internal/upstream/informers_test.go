package upstream

import (
	"context"
	"reflect"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
)

// oneNode is a source of Nodes that never change.
type oneNode struct{}

func (oneNode) List(metav1.ListOptions) (runtime.Object, error) {
	return &corev1.NodeList{Items: []corev1.Node{{ObjectMeta: metav1.ObjectMeta{Name: "a", ResourceVersion: "1"}}}}, nil
}
func (oneNode) Watch(metav1.ListOptions) (watch.Interface, error) { return watch.NewFake(), nil }
func (oneNode) IsWatchListSemanticsUnSupported() bool             { return true }

// runningNodes returns a factory like the apiserver's, whose informer of Nodes is filled.
func runningNodes(t *testing.T) informers.SharedInformerFactory {
	factory := informers.NewSharedInformerFactory(nil, apiServerResync)
	factory.InformerFor(&corev1.Node{}, func(_ kubernetes.Interface, resync time.Duration) cache.SharedIndexInformer {
		return cache.NewSharedIndexInformer(oneNode{}, &corev1.Node{}, resync, cache.Indexers{})
	})
	factory.StartWithContext(t.Context())
	t.Cleanup(factory.Shutdown)
	synctest.Wait()
	return factory
}

func lenderOf(factory informers.SharedInformerFactory) *SharedInformers {
	shared := NewSharedInformers("here")
	shared.start(context.Background(), factory)
	return shared
}

func countEvents(t *testing.T, informer cache.SharedInformer) *atomic.Int32 {
	var events atomic.Int32
	_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: func(any) { events.Add(1) }, UpdateFunc: func(any, any) { events.Add(1) },
	})
	if err != nil {
		t.Fatal(err)
	}
	return &events
}

func TestWhatIsLent(t *testing.T) {
	for _, test := range []struct {
		name, host string
		resync     time.Duration
		except     []reflect.Type
		want       bool
	}{
		{"no resync", "here", 0, nil, true},
		{"a long resync period", "here", time.Hour, nil, true},
		{"a shorter period than the apiserver's", "here", time.Minute, nil, false},
		{"another apiserver", "there", 0, nil, false},
		{"an exception", "here", 0, []reflect.Type{reflect.TypeFor[*corev1.Node]()}, false},
	} {
		synctest.Test(t, func(t *testing.T) {
			borrower := informers.NewSharedInformerFactory(nil, 0)
			lenderOf(runningNodes(t)).lend(borrower, test.host, test.resync, test.except...)
			if _, err := borrower.Core().V1().Nodes().Lister().Get("a"); (err == nil) != test.want {
				t.Errorf("with %s, the lookup of a Node gives %v", test.name, err)
			}
		})
	}
}

func TestLentInformerActsLikeANewOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		borrower := lenderOf(runningNodes(t)).Factory(nil)
		nodes := borrower.Core().V1().Nodes().Informer()
		events := countEvents(t, nodes)
		synctest.Wait()
		if events.Load() != 0 || nodes.HasSynced() || nodes.GetController().HasSynced() {
			t.Error("it works before its factory has started")
		}
		borrower.StartWithContext(t.Context())
		<-time.After(3 * apiServerResync)
		if events.Load() != 1 || !nodes.HasSynced() || !nodes.GetController().HasSynced() {
			t.Errorf("after its start it has sent %d events, and synced is %v", events.Load(), nodes.HasSynced())
		}
	})
}

func TestGatedFactoryHoldsEventsBack(t *testing.T) {
	for built, want := range map[bool]int32{true: 1, false: 0} {
		synctest.Test(t, func(t *testing.T) {
			running, gate := runningNodes(t), newHandlerGate()
			held := countEvents(t, gatedFactory{running, gate}.Core().V1().Nodes().Informer())
			others := countEvents(t, running.Core().V1().Nodes().Informer())
			synctest.Wait()
			if held.Load() != 0 || others.Load() != 1 {
				t.Errorf("during the build, the controller got %d events and another %d", held.Load(), others.Load())
			}
			gate.settle(built)
			synctest.Wait()
			if held.Load() != want {
				t.Errorf("if built is %v, the controller gets %d events", built, held.Load())
			}
		})
	}
}

func TestAnInformerThatAPolicyStartsIsNotLent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		factory := informers.NewSharedInformerFactory(nil, apiServerResync)
		shared := lenderOf(factory)
		factory.InformerFor(&corev1.Node{}, func(_ kubernetes.Interface, resync time.Duration) cache.SharedIndexInformer {
			return cache.NewSharedIndexInformer(oneNode{}, &corev1.Node{}, resync, cache.Indexers{})
		})
		factory.StartWithContext(t.Context())
		t.Cleanup(factory.Shutdown)
		synctest.Wait()
		if _, err := shared.Factory(nil).Core().V1().Nodes().Lister().Get("a"); err == nil {
			t.Error("it was lent")
		}
	})
}
