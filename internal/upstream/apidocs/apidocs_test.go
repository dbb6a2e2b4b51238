package apidocs

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	openapiv2 "github.com/google/gnostic-models/openapiv2"
	"google.golang.org/protobuf/proto"
	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apiextensions-apiserver/pkg/client/clientset/clientset/fake"
	"k8s.io/apiextensions-apiserver/pkg/client/informers/externalversions"
	listers "k8s.io/apiextensions-apiserver/pkg/client/listers/apiextensions/v1"
	upstreamv2 "k8s.io/apiextensions-apiserver/pkg/controller/openapi"
	"k8s.io/apiextensions-apiserver/pkg/controller/openapi/builder"
	"k8s.io/apiextensions-apiserver/pkg/controller/openapiv3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apiserver/pkg/server/mux"
	"k8s.io/client-go/tools/cache"
	"k8s.io/kube-openapi/pkg/handler"
	"k8s.io/kube-openapi/pkg/handler3"
	"k8s.io/kube-openapi/pkg/validation/spec"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newCRD(kind string) *apiextv1.CustomResourceDefinition {
	plural := strings.ToLower(kind) + "s"
	schema := &apiextv1.CustomResourceValidation{OpenAPIV3Schema: &apiextv1.JSONSchemaProps{
		Type: "object", Properties: map[string]apiextv1.JSONSchemaProps{
			"size": {Type: "string", Description: "<a> & b", Default: &apiextv1.JSON{Raw: []byte(`"big"`)}},
			"note": {Type: "string", Nullable: true},
		},
	}}
	return &apiextv1.CustomResourceDefinition{
		ObjectMeta: metav1.ObjectMeta{Name: plural + ".example.com", UID: types.UID(kind), Generation: 1},
		Spec: apiextv1.CustomResourceDefinitionSpec{
			Group: "example.com", Scope: apiextv1.NamespaceScoped,
			Names: apiextv1.CustomResourceDefinitionNames{Plural: plural, Kind: kind, ListKind: kind + "List"},
			Versions: []apiextv1.CustomResourceDefinitionVersion{
				{Name: "v1", Served: true, Schema: schema, SelectableFields: []apiextv1.SelectableField{{JSONPath: ".size"}}},
				{Name: "v2", Served: true, Schema: schema},
				{Name: "v3", Schema: schema},
			},
		},
		Status: apiextv1.CustomResourceDefinitionStatus{Conditions: []apiextv1.CustomResourceDefinitionCondition{
			{Type: apiextv1.Established, Status: apiextv1.ConditionTrue},
		}},
	}
}

func TestDocumentsOfCRDsAreUpstreams(t *testing.T) {
	pending := newCRD("Pending")
	pending.Status.Conditions = nil
	factory := externalversions.NewSharedInformerFactory(fake.NewClientset(newCRD("Cup"), newCRD("Mug"), pending), 0)
	crds, stop := factory.Apiextensions().V1().CustomResourceDefinitions(), t.Context().Done()
	static := &spec.Swagger{SwaggerProps: spec.SwaggerProps{Swagger: "2.0"}}
	upstream, v2, v3 := mux.NewPathRecorderMux("upstream"), handler.NewOpenAPIService(static), handler3.NewOpenAPIService()
	v2.RegisterOpenAPIVersionedService(v2Path, upstream)
	must(t, v3.RegisterOpenAPIV3VersionedService(v3Path, upstream))
	go upstreamv2.NewController(crds).Run(static, v2, stop)
	go openapiv3.NewController(crds).Run(v3, stop)
	factory.Start(stop)
	factory.WaitForCacheSync(stop)

	ours := &v3Handler{catalog: &catalog{crds: crds.Lister()}}
	listed, err := ours.catalog.list()
	must(t, err)
	merged, err := builder.MergeSpecs(static, customV2(listed)...)
	must(t, err)
	documents := map[string][]byte{}
	documents[v2Path], err = merged.MarshalJSON()
	must(t, err)
	for _, path := range []string{v3Path + "/apis/example.com/v1", v3Path + "/apis/example.com/v2"} {
		documents[path], err = download(ours, path)
		must(t, err)
	}
	for path, got := range documents {
		var want []byte
		isEqual := func(context.Context) (bool, error) {
			want, _ = download(upstream, path)
			return bytes.Equal(got, want), nil
		}
		if wait.PollUntilContextTimeout(t.Context(), 20*time.Millisecond, wait.ForeverTestTimeout, true, isEqual) != nil {
			t.Errorf("%s is\n%s\nand upstream's is\n%s", path, got, want)
		}
	}
}

func TestTheIndexFollowsCRDs(t *testing.T) {
	crds := cache.NewIndexer(cache.MetaNamespaceKeyFunc, nil)
	ours := &v3Handler{catalog: &catalog{crds: listers.NewCustomResourceDefinitionLister(crds)}}
	addresses := func(change error) (v1, v2 string) {
		ours.isCurrent.Store(false)
		text, err := download(ours, v3Path)
		var index handler3.OpenAPIV3Discovery
		must(t, errors.Join(change, err, json.Unmarshal(text, &index)))
		return index.Paths["apis/example.com/v1"].ServerRelativeURL, index.Paths["apis/example.com/v2"].ServerRelativeURL
	}
	cup := newCRD("Cup")
	first, _ := addresses(crds.Add(cup))
	cup = cup.DeepCopy()
	cup.ResourceVersion = "2"
	if same, _ := addresses(crds.Update(cup)); first == "" || same != first {
		t.Errorf("a change of status turns %q into %q", first, same)
	}
	cup = cup.DeepCopy()
	cup.Generation, cup.Spec.Versions[1].Served = 2, false
	if changed, unserved := addresses(crds.Update(cup)); changed == first || unserved != "" {
		t.Errorf("a change of the spec gives %q and %q", changed, unserved)
	}
	if gone, _ := addresses(crds.Delete(cup)); gone != "" {
		t.Errorf("a deleted CRD is at %q", gone)
	}
}

func TestProtobufInPiecesEqualsTheWhole(t *testing.T) {
	static := &spec.Swagger{SwaggerProps: spec.SwaggerProps{
		Swagger: "2.0", Info: &spec.Info{InfoProps: spec.InfoProps{Title: "Kubernetes", Version: "v1"}},
	}}
	crds := []definition{{CustomResourceDefinition: newCRD("Cup")}, {CustomResourceDefinition: newCRD("Mug")}}
	merged, err := builder.MergeSpecs(static, customV2(crds)...)
	must(t, err)
	text, err := merged.MarshalJSON()
	must(t, err)
	var pieces bytes.Buffer
	var got, want openapiv2.Document
	whole, err := handler.ToProtoBinary(text)
	must(t, errors.Join(err, v2Protobuf(&pieces, text)))
	must(t, errors.Join(proto.Unmarshal(pieces.Bytes(), &got), proto.Unmarshal(whole, &want)))
	if !proto.Equal(&got, &want) || len(got.Definitions.AdditionalProperties) == 0 {
		t.Errorf("the pieces give\n%v\nand the whole\n%v", &got, &want)
	}
}

func TestServing(t *testing.T) {
	const content = `{"openapi":"3.0.0","info":{"title":"t","version":"v"},"paths":{}}`
	const protobuf = "application/com.github.proto-openapi.spec.v3.v1.0+protobuf"
	builds := 0
	served := v3Document("now", func() ([]byte, error) {
		builds++
		if builds == 1 {
			return nil, errors.New("not yet")
		}
		return []byte(content), nil
	})
	if _, err := download(served, "/"); err == nil {
		t.Error("a failed build is served")
	}
	text, err := download(served, "/")
	if must(t, err); string(text) != content {
		t.Errorf("the document is %q", text)
	}
	for _, test := range []struct {
		address, header, value string
		status                 int
		answered, want         string
	}{
		{"/", "Accept", "*/*", http.StatusOK, "Content-Type", jsonType},
		{"/", "Accept", protobuf, http.StatusOK, "Content-Type", protobuf},
		{"/", "Accept", strings.Replace(protobuf, ".v1.0", "@v1.0", 1), http.StatusOK, "Content-Type", protobuf},
		{"/", "Accept", "text/html", http.StatusNotAcceptable, "Etag", ""},
		{"/", "Accept-Encoding", "br, gzip", http.StatusOK, "Content-Encoding", "gzip"},
		{"/", "Accept-Encoding", "gzip;q=0", http.StatusOK, "Content-Encoding", ""},
		{"/", "If-None-Match", served.etag, http.StatusNotModified, "Etag", served.etag},
		{"/", "If-None-Match", `"old"`, http.StatusOK, "Etag", served.etag},
		{"/?hash=now", "Accept", "", http.StatusOK, "Cache-Control", "public, immutable"},
		{"/?hash=old", "Accept", "", http.StatusOK, "Cache-Control", ""},
	} {
		request, answer := httptest.NewRequest(http.MethodGet, test.address, nil), httptest.NewRecorder()
		request.Header.Set(test.header, test.value)
		served.ServeHTTP(answer, request)
		if answer.Code != test.status || answer.Header().Get(test.answered) != test.want {
			t.Errorf("%+v gives %d and %v", test, answer.Code, answer.Header())
		}
	}
	if builds != 2 {
		t.Errorf("the document was built %d times", builds)
	}
}
