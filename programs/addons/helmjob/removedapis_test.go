package helmjob

import (
	"errors"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
)

func TestMapManifest(t *testing.T) {
	served := schema.GroupVersion{Group: "example.com", Version: "v2"}
	mapper := meta.NewDefaultRESTMapper([]schema.GroupVersion{served})
	mapper.Add(served.WithKind("Pool"), meta.RESTScopeRoot)
	apis := servedAPIs{mapper, func() error {
		down := schema.GroupVersion{Group: "down.example.com", Version: "v1"}
		return &discovery.ErrGroupDiscoveryFailed{Groups: map[schema.GroupVersion]error{down: errors.New("stale")}}
	}}
	const pool, gone = "{apiVersion: example.com/v2, kind: Pool}", "{apiVersion: example.com/v2, kind: Gone}"
	const rewritten = "--- apiVersion: example.com/v2 kind: Pool"
	for name, test := range map[string]struct{ manifest, want string }{
		"served":                {pool, "--- " + pool},
		"its CRD is gone":       {gone + "\n---\n" + pool, "--- " + pool},
		"its version is gone":   {"{apiVersion: example.com/v1, kind: Pool}", rewritten},
		"in a list":             {"{apiVersion: v1, kind: List, items: [" + gone + ", " + pool + "]}", rewritten},
		"a list with none left": {"{apiVersion: v1, kind: List, items: [" + gone + "]}", ""},
	} {
		got, _, err := apis.mapManifest(test.manifest)
		if err != nil || strings.Join(strings.Fields(got), " ") != test.want {
			t.Errorf("%s: got %q and %v, want %q", name, got, err, test.want)
		}
	}
	_, _, err := apis.mapManifest("{apiVersion: down.example.com/v1, kind: Pool}")
	if err == nil || !strings.Contains(err.Error(), "APIService v1.down.example.com") {
		t.Errorf("an object whose API is only down gave %v", err)
	}
}
