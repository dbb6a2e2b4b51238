package crds

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	listers "k8s.io/apiextensions-apiserver/pkg/client/listers/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/registry/generic/registry"
	"k8s.io/apiserver/pkg/storage"
	"k8s.io/client-go/tools/cache"
)

func newCRD() *apiextv1.CustomResourceDefinition {
	return &apiextv1.CustomResourceDefinition{
		ObjectMeta: metav1.ObjectMeta{Name: "cups.example.com"},
		Spec: apiextv1.CustomResourceDefinitionSpec{
			Group: "example.com", Scope: apiextv1.NamespaceScoped,
			Conversion: &apiextv1.CustomResourceConversion{Strategy: apiextv1.WebhookConverter},
			Versions: []apiextv1.CustomResourceDefinitionVersion{
				{Name: "v1", Served: true, Storage: true}, {Name: "converted", Served: true},
			},
		},
		Status: apiextv1.CustomResourceDefinitionStatus{Conditions: []apiextv1.CustomResourceDefinitionCondition{
			{Type: apiextv1.Established, Status: apiextv1.ConditionTrue},
		}},
	}
}

type fakeStorage struct {
	storage.Interface
	objects int
}

func (f fakeStorage) GetList(_ context.Context, _ string, _ storage.ListOptions, into runtime.Object) error {
	into.(*unstructured.UnstructuredList).Items = make([]unstructured.Unstructured, f.objects)
	return nil
}

func (fakeStorage) Watch(context.Context, string, storage.ListOptions) (watch.Interface, error) {
	return watch.NewEmptyWatch(), nil
}

// newDormant has the kind of newCRD, and an upstream that answers with StatusTeapot.
func newDormant(t *testing.T, objects int) (*Dormant, cache.Indexer) {
	crds := cache.NewIndexer(cache.MetaNamespaceKeyFunc, nil)
	must(t, crds.Add(newCRD()))
	d := &Dormant{
		Next: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusTeapot) }),
		crds: listers.NewCustomResourceDefinitionLister(crds), kinds: map[string]*kind{},
	}
	cups, _ := d.lookUp(newCRD().Name)
	cups.store = func() (*registry.Store, error) {
		return &registry.Store{
			Storage:       registry.DryRunnableStorage{Storage: fakeStorage{objects: objects}},
			NewListFunc:   func() runtime.Object { return &unstructured.UnstructuredList{} },
			KeyRootFunc:   func(context.Context) string { return "/" },
			PredicateFunc: func(labels.Selector, fields.Selector) storage.SelectionPredicate { return storage.Everything },
		}, nil
	}
	return d, crds
}

const (
	asList   = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
	asEvents = "application/vnd.kubernetes.protobuf;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"
	watching = "GET v1/cups?watch=true&allowWatchBookmarks=true"
)

// streamRecorder has what upstream asks of a watch's connection.
type streamRecorder struct{ *httptest.ResponseRecorder }

func (streamRecorder) CloseNotify() <-chan bool { return nil }

func ask(t *testing.T, d *Dormant, line, accept string) (status int) {
	method, address, _ := strings.Cut(line, " ")
	r, answer := httptest.NewRequest(method, "/apis/example.com/"+address, nil), httptest.NewRecorder()
	r.Header.Set("Accept", accept)
	info, err := (&request.RequestInfoFactory{APIPrefixes: sets.NewString("apis")}).NewRequestInfo(r)
	must(t, err)
	d.ServeHTTP(streamRecorder{answer}, r.WithContext(request.WithRequestInfo(t.Context(), info)))
	return answer.Code
}

func TestWhoAnswers(t *testing.T) {
	const ours, upstream = http.StatusOK, http.StatusTeapot
	for _, test := range []struct {
		line, accept              string
		empty, withObjects, awake int
	}{
		{"GET v1/cups?limit=500&resourceVersion=0", asList, ours, upstream, upstream},
		{"GET v1/namespaces/a/cups?labelSelector=a", asList, ours, upstream, upstream},
		{watching, asEvents, ours, upstream, upstream},
		{watching + "&resourceVersion=7", asEvents, ours, ours, ours},
		{"DELETE v1/namespaces/a/cups", "application/vnd.kubernetes.protobuf,application/json", ours, upstream, upstream},
		{"DELETE v1/cups", "", upstream, upstream, upstream},
		{"DELETE v1/namespaces/a/cups?resourceVersion=7", "", upstream, upstream, upstream},
		{"GET v1/cups", "application/json", upstream, upstream, upstream},
		{"GET v1/cups", "application/json;as=Table;g=meta.k8s.io;v=v1," + asList, upstream, upstream, upstream},
		{"GET v1/cups?fieldSelector=size=big", asList, upstream, upstream, upstream},
		{"GET v1/cups?watch=true&resourceVersion=7", asEvents, upstream, upstream, upstream},
		{"GET v1/namespaces/a/cups/mine", asEvents, upstream, upstream, upstream},
		{"POST v1/namespaces/a/cups", asEvents, upstream, upstream, upstream},
		{"GET converted/cups", asList, upstream, upstream, upstream},
		{"GET absent/cups", asList, upstream, upstream, upstream},
		{"GET v1/mugs", asList, upstream, upstream, upstream},
	} {
		empty, _ := newDormant(t, 0)
		withObjects, _ := newDormant(t, 1)
		awake, _ := newDormant(t, 0)
		ask(t, awake, "GET v1/cups", "")
		for d, want := range map[*Dormant]int{empty: test.empty, withObjects: test.withObjects, awake: test.awake} {
			if got := ask(t, d, test.line, test.accept); got != want {
				t.Errorf("%+v: the status is %d, not %d", test, got, want)
			}
		}
	}
}

func TestAChangeOfTheCRDHandsItsWatchesOver(t *testing.T) {
	d, crds := newDormant(t, 0)
	changed := newCRD()
	before, _ := d.lookUp(changed.Name)
	changed.Generation++
	must(t, crds.Update(changed))
	if after, _ := d.lookUp(changed.Name); after == before || after.held.Err() != nil {
		t.Error("the new generation has the state of the old")
	}
	<-before.held.Done()
}
