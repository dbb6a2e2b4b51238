package deploy

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/workqueue"

	"knarr/internal/addon/live"
	"knarr/internal/base/textfile"
	k3sv1 "knarr/pkg/apis/k3s/v1"
)

// Creating an object takes a look and a write. Learning a kind takes one request.
const many, perObject, perKind = 50, 2, 1

func TestWaitingForANamespaceMakesNoRequests(t *testing.T) {
	r := newFixture(t)
	content := objectsYAML("v1", "ConfigMap", "late", many)
	r.save("app", content)
	r.expect("app", k3sv1.StateWaiting, perKind+perObject)
	r.addNamespace("unrelated")
	status, again := r.pass("app")
	if len(r.requests) > 0 || again != resyncInterval ||
		!strings.HasSuffix(status.Message, `namespaces "late" not found; and 49 more`) {
		t.Errorf("waiting sent %v, is due again in %s, and says %q", r.requests, again, status.Message)
	}
	r.save("app", strings.Replace(content, "old", "new", 1))
	r.expect("app", k3sv1.StateWaiting, 0)
	r.addNamespace("late")
	r.expect("app", k3sv1.StateReady, many*perObject)
}

func TestRefusalThatTheWatchContradictsIsRetried(t *testing.T) {
	r := newFixture(t)
	r.refusal = apierrors.NewNotFound(corev1.Resource("namespaces"), "default")
	r.save("app", objectsYAML("v1", "ConfigMap", "default", 1))
	r.expect("app", k3sv1.StateWaiting, perKind+perObject)
	r.refusal = nil
	r.expect("app", k3sv1.StateReady, perObject)
}

func TestWaitingForAKindMakesNoRequests(t *testing.T) {
	r := newFixture(t)
	r.save("app", objectsYAML("example.test/v1", "Widget", "default", many))
	r.expect("app", k3sv1.StateWaiting, perKind)
	r.watches.kindsChanged(&metav1.ObjectMeta{Name: "things.unrelated.test"})
	if _, again := r.pass("app"); len(r.requests) > 0 || again != resyncInterval {
		t.Errorf("waiting sent %v, and is due again in %s", r.requests, again)
	}

	// Discovery follows the CRD with no event of its own.
	r.watches.kindsChanged(&metav1.ObjectMeta{Name: "widgets.example.test"})
	if _, again := r.pass("app"); len(r.requests) != perKind || again > slowestRetry {
		t.Errorf("a new CRD brought %v, and the next look in %s", r.requests, again)
	}
	r.servesWidgets = true
	r.expect("app", k3sv1.StateReady, perKind+many*perObject)
}

func TestWaitingForACustomResourceMakesNoRequests(t *testing.T) {
	r := newFixture(t)
	r.servesWidgets = true
	const notReady = "status: {conditions: [{type: Ready, status: 'False', message: no disk}]}\ndata:"
	content := objectsYAML("example.test/v1", "Widget", "default", many)
	content = strings.ReplaceAll(content, "data: {value", notReady+" {value")
	r.save("app", content)
	r.expect("app", k3sv1.StateProgressing, perKind+many*perObject)
	r.expect("app", k3sv1.StateProgressing, 0)
	r.save("app", "# A comment.\n"+content)
	r.expect("app", k3sv1.StateProgressing, 0)

	// One that is deleted does not wait for a turn among the others.
	const last = "/apis/example.test/v1/namespaces/default/configmaps/o49"
	r.editStored(last, func(object *live.Object) { r.must(r.configMaps.Delete(object)) })
	delete(r.stored, last)
	r.expect("app", k3sv1.StateProgressing, perObject)

	for key := range r.stored {
		if strings.HasPrefix(key, "/apis/example.test/") {
			r.editStored(key, func(object *live.Object) {
				delete(object.Object, "status")
				object.SetResourceVersion("ready")
				r.must(r.configMaps.Update(object))
			})
		}
	}
	if status, _ := r.pass("app"); status.State != k3sv1.StateReady {
		t.Errorf("it is %s: %s", status.State, status.Message)
	}
}

func TestRefusedObjectsAreRetriedInTurn(t *testing.T) {
	r := newFixture(t)
	r.refusal = apierrors.NewInternalError(errors.New("the webhook is down"))
	r.save("app", objectsYAML("v1", "ConfigMap", "default", many))
	r.expect("app", k3sv1.StateFailed, perKind+many*perObject)
	retried := map[string]bool{}
	for range many / retriesPerPass {
		r.expect("app", k3sv1.StateFailed, (maxListed+retriesPerPass)*perObject)
		for _, request := range r.requests {
			retried[request] = strings.HasPrefix(request, "GET")
		}
	}
	for i := range many {
		if !retried[fmt.Sprint("GET /api/v1/namespaces/default/configmaps/o", i)] {
			t.Errorf("object %d had no turn", i)
		}
	}
	r.refusal = nil
	r.expect("app", k3sv1.StateReady, many*perObject)
}

func TestObjectThatAnotherFileGivesUpIsTakenAtOnce(t *testing.T) {
	r := newFixture(t)
	r.save("first", objectsYAML("v1", "ConfigMap", "default", many))
	r.pass("first")
	r.save("second", objectsYAML("v1", "ConfigMap", "default", many))
	r.expect("second", k3sv1.StateFailed, many)
	r.expect("second", k3sv1.StateFailed, maxListed+retriesPerPass)
	r.save("first", objectsYAML("v1", "ConfigMap", "default", many-1))
	if status, _ := r.pass("second"); fmt.Sprint(status.Objects) != "[ConfigMap default/o49]" {
		t.Errorf("the second file owns %v", status.Objects)
	}
}

func TestOneEditMakesTheRequestsOfOneObject(t *testing.T) {
	requestsAmong := func(count int) []string {
		r := newFixture(t)
		content := objectsYAML("v1", "ConfigMap", "default", count)
		r.save("app", content)
		r.pass("app")
		r.save("app", "# All lines move.\n"+strings.Replace(content, "old", "new", 1))
		if status, _ := r.pass("app"); status.State != k3sv1.StateReady ||
			!strings.Contains(string(r.stored["/api/v1/namespaces/default/configmaps/o0"]), "new") {
			t.Fatalf("the edit was not applied: %s", status.Message)
		}
		return r.requests
	}
	if alone, among := requestsAmong(1), requestsAmong(many); !slices.Equal(alone, among) {
		t.Errorf("an edit sent %v in a file of one object, but %v among many", alone, among)
	}
}

func TestLongPassesDoNotHoldUpOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		queue, release, passed := workqueue.NewTypedDelayingQueue[string](), make(chan struct{}), make(chan struct{})
		for i := range 2 * turns {
			queue.Add(fmt.Sprint("hanging-", i))
		}
		queue.Add("other")
		var running sync.WaitGroup
		running.Go(func() {
			work(queue, func(addon string) time.Duration {
				if addon == "other" {
					close(passed)
				}
				<-release
				return 0
			})
		})
		select {
		case <-passed:
		case <-time.After(3 * turnLength):
			t.Error("the other file had no pass")
		}
		close(release)
		queue.ShutDown()
		running.Wait()
	})
}

func TestSearchForMovedObjectsReadsEachFileOnce(t *testing.T) {
	r := newFixture(t)
	r.save("broken", "a: b: object-07")
	var objects []k3sv1.ManagedObject
	for i := range many {
		objects = append(objects, k3sv1.ManagedObject{
			ObjectReference: k3sv1.ObjectReference{Name: fmt.Sprintf("object-%02d", i)},
		})
	}
	search, reads := newMoveSearch(r.tracker, "/app.yaml", objects), 0
	search.read = func(path string, limit int64) ([]byte, error) {
		reads++
		return textfile.Read(path, limit)
	}
	held := func() []k3sv1.ManagedObject {
		return slices.DeleteFunc(slices.Clone(objects), func(object k3sv1.ManagedObject) bool {
			return search.possibleNewFile(object) == ""
		})
	}
	if got := held(); !slices.Equal(got, objects[7:8]) || reads != 1 {
		t.Errorf("%d reads held %v", reads, got)
	}
	r.save("broken", "a: b: object-07 object-08")
	if got := held(); !slices.Equal(got, objects[7:9]) || reads != 2 {
		t.Errorf("after a change, %d reads held %v", reads, got)
	}
}

// BenchmarkPass is a pass with nothing to do, as each event and resync brings.
func BenchmarkPass(b *testing.B) {
	for _, namespace := range []string{"default", "missing"} {
		b.Run("5000 objects in "+namespace, func(b *testing.B) {
			r := newFixture(b)
			r.save("app", objectsYAML("v1", "ConfigMap", namespace, 5000))
			r.pass("app")
			b.ReportAllocs()
			for b.Loop() {
				r.pass("app")
			}
		})
	}
}
