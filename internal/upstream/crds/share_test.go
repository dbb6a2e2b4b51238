package crds

import (
	"reflect"
	"testing"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/fuzzer"
	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	extensions "k8s.io/apiextensions-apiserver/pkg/apiserver"
	"sigs.k8s.io/randfill"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestCompactingChangesNothing(t *testing.T) {
	compactor := &Compactor{}
	for seed := range int64(200) {
		internal, versioned := &apiextensions.CustomResourceDefinition{}, &apiextv1.CustomResourceDefinition{}
		randfill.NewWithSeed(seed).NilChance(0.5).NumElements(0, 2).MaxDepth(9).
			Funcs(fuzzer.Funcs(extensions.Codecs)...).Fill(&internal.Spec)
		must(t, extensions.Scheme.Convert(internal, versioned, nil))
		if !reflect.DeepEqual(compactor.compact(internal), internal) ||
			!reflect.DeepEqual(compactor.compact(versioned), versioned) {
			t.Fatalf("the CRD of seed %d has changed", seed)
		}
	}
}

func TestLookalikesStayApart(t *testing.T) {
	values := []apiextensions.JSON{
		nil, false, true, "", "1", int64(0), int64(1), 0.0, 1.0, []byte{}, []byte(nil), []string{}, []string{""},
		map[string]string{}, map[string]string{"": ""}, map[string]string{"a": "b"}, map[string]string{"b": "a"},
		(*int64)(nil), new(int64(0)), []apiextensions.JSON{false}, []apiextensions.JSON{""},
	}
	if got := shared(newParts(), values); !reflect.DeepEqual(got, values) {
		t.Errorf("%#v became %#v", values, got)
	}
}

func TestEqualSchemasAreStoredOnce(t *testing.T) {
	compactor := &Compactor{}
	schemaOf := func(version string) *apiextv1.JSONSchemaProps {
		crd := newCRD()
		crd.Spec.Versions[0].Name = version
		crd.Spec.Versions[0].Schema = &apiextv1.CustomResourceValidation{OpenAPIV3Schema: &apiextv1.JSONSchemaProps{
			Properties: map[string]apiextv1.JSONSchemaProps{"a": {Type: "string"}, "b": {Type: "object"}, "c": {}},
		}}
		return compactor.compact(crd).(*apiextv1.CustomResourceDefinition).Spec.Versions[0].Schema.OpenAPIV3Schema
	}
	if schemaOf("v1") != schemaOf("v2") {
		t.Error("two CRDs each have a copy of one schema")
	}
}
