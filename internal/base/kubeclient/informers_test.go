package kubeclient

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/tools/cache"

	"knarr/internal/base/retry"
	"knarr/internal/base/wakeup"
)

// watchNodes returns an informer of a cluster that starts empty, and a way to add to it.
func watchNodes(t *testing.T) (cache.SharedInformer, func(name string)) {
	client := fake.NewSimpleClientset()
	source := informers.NewSharedInformerFactory(client, 0).Core().V1().Nodes().Informer()
	go source.RunWithContext(t.Context())
	return source, func(name string) {
		synctest.Wait()
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}}
		if _, err := client.CoreV1().Nodes().Create(t.Context(), node, metav1.CreateOptions{}); err != nil {
			t.Error(err)
		}
	}
}

func TestReconcileFollowsChangesAndRetriesUntilAPermanentFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		source, add := watchNodes(t)
		results := []error{nil, io.ErrUnexpectedEOF, retry.Permanent(io.EOF)}
		var seen []int
		ended := make(chan error)
		go func() {
			ended <- Reconcile(t.Context(), slog.New(slog.DiscardHandler), "the test", func() error {
				seen = append(seen, len(source.GetStore().List()))
				return results[len(seen)-1]
			}, source)
		}()
		add("one")
		if err := <-ended; !errors.Is(err, io.EOF) || !slices.Equal(seen, []int{0, 1, 1}) {
			t.Errorf("got %v after seeing %v nodes", err, seen)
		}
	})
}

func TestAwait(t *testing.T) {
	for added, want := range map[string]error{"awaited": nil, "other": context.DeadlineExceeded} {
		synctest.Test(t, func(t *testing.T) {
			source, add := watchNodes(t)
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			go add(added)
			err := Await(ctx, func() bool { return slices.Contains(source.GetStore().ListKeys(), "awaited") }, source)
			if !errors.Is(err, want) {
				t.Errorf("with the node %q: got %v, want %v", added, err, want)
			}
		})
	}
}

func TestFollowTrimsAndReportsAnEmptyList(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, changed := fake.NewSimpleClientset(), wakeup.New()
		source := informers.NewSharedInformerFactory(client, 0).Core().V1().Nodes().Informer()
		trim := func(object any) (any, error) {
			return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: object.(*corev1.Node).Name}}, nil
		}
		if err := Follow(t.Context(), trim, changed.Raise, source); err != nil {
			t.Fatal(err)
		}
		changed.Await(t.Context())
		if !source.HasSynced() {
			t.Fatal("the first call came before the list")
		}
		synctest.Wait()
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "a"}, Spec: corev1.NodeSpec{Unschedulable: true}}
		if _, err := client.CoreV1().Nodes().Create(t.Context(), node, metav1.CreateOptions{}); err != nil {
			t.Fatal(err)
		}
		changed.Await(t.Context())
		if cached := Cached[*corev1.Node](source.GetStore()); len(cached) != 1 || cached[0].Spec.Unschedulable {
			t.Errorf("the cache has %v", cached)
		}
	})
}
