package addon

import (
	"errors"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"knarr/internal/addon/live"
	"knarr/internal/addon/source"
	k3sv1 "knarr/pkg/apis/k3s/v1"
)

func TestProgressOf(t *testing.T) {
	addon := func(state k3sv1.State, condition metav1.Condition) *k3sv1.Addon {
		return &k3sv1.Addon{Status: k3sv1.AddonStatus{
			State: state, Conditions: []metav1.Condition{condition}, Servers: []k3sv1.ServerContent{{Checksum: "a"}},
		}}
	}
	ready := addon(k3sv1.StateReady, metav1.Condition{Type: k3sv1.ConditionReady, Status: metav1.ConditionTrue})
	broken := addon(k3sv1.StateFailed, metav1.Condition{Type: k3sv1.ConditionApplied, Reason: k3sv1.ReasonParseFailed})
	for name, test := range map[string]struct {
		addon *k3sv1.Addon
		file  *source.File
		want  progress
	}{
		"unknown": {nil, nil, progress{State: "Waiting", Message: "the server has not read a file of this name yet"}},
		"ready":   {ready, &source.File{Checksum: "a"}, progress{State: "Ready", Ready: true}},
		"edited": {ready, &source.File{Checksum: "b"},
			progress{State: "Waiting", Message: "the server has not seen the latest content"}},
		"broken": {broken, &source.File{Checksum: "a", Err: errors.New("bad")},
			progress{State: "Failed", unparsable: true}},
		"corrected since": {broken, &source.File{Checksum: "a"}, progress{State: "Failed"}},
	} {
		if got := progressOf("", test.addon, test.file); got != test.want {
			t.Errorf("%s: got %#v, want %#v", name, got, test.want)
		}
	}
}

func TestNameOf(t *testing.T) {
	s := session{root: "/manifests"}
	addons := map[string]*k3sv1.Addon{"team.app": {}, "app.json": {}}
	for given, want := range map[string]string{
		"web": "web", "app.json": "app.json", "team/app.yaml": "team.app",
		"/manifests/new/web.yaml": "new.web", "/elsewhere/web.yaml": "/elsewhere/web.yaml",
	} {
		if got := s.nameOf(given, addons); got != want {
			t.Errorf("%s: got %s, want %s", given, got, want)
		}
	}
}

func TestCheckFile(t *testing.T) {
	for fields, want := range map[string]string{
		"apiVersion: v1, kind: ConfigMap":              "",
		"apiVersion: example.test/v1, kind: Any, x: 1": "",
		"apiVersion: v1, kind: ConfigMap, date: {}":    `ConfigMap a: strict decoding error: unknown field "date"`,
		"apiVersion: batch/v1beta1, kind: CronJob": "CronJob a: Kubernetes 1.25 removed CronJob from batch/v1beta1: " +
			"write apiVersion: batch/v1, whose fields may differ",
	} {
		objects, err := source.Parse("f.yaml", []byte("{metadata: {name: a}, "+fields+"}"))
		result := checkFile(&source.File{Objects: objects, Err: err})
		if got := strings.TrimPrefix(strings.Join(result.Errors, "\n"), "f.yaml:1 (document 1): "); got != want {
			t.Errorf("%s: got %q, want %q", fields, got, want)
		}
	}
}

func TestDiffHidesTheValuesOfASecret(t *testing.T) {
	secret := func(data string) *live.Object {
		object := &live.Object{}
		if err := object.UnmarshalJSON([]byte(`{"apiVersion": "v1", "kind": "Secret", "data": ` + data + `}`)); err != nil {
			t.Fatal(err)
		}
		return object
	}
	got := unifiedDiff(secret(`{"a": "same", "b": "old"}`), secret(`{"a": "same", "b": "new", "c": "added"}`))
	const want = `--- cluster
+++ file
@@ -1,5 +1,6 @@
 apiVersion: v1
 data:
   a: (hidden)
-  b: (hidden)
+  b: (hidden, changed)
+  c: (hidden)
 kind: Secret
`
	if got != want {
		t.Errorf("got:\n%s", got)
	}
}
