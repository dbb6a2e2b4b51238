package live

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"knarr/test/edits"
)

// After any edit an object is what its file says, and as the preview showed it.
// An edit that changes no object writes nothing.
func TestRandomEdits(t *testing.T) {
	const seeds, steps = 28, 4
	for _, kind := range edits.BuiltInKinds() {
		applies, runs := 0, 0
		for seed := range uint64(seeds) {
			t.Run(fmt.Sprint(kind, "-", seed), func(t *testing.T) {
				api, random := newFakeAPI(t), rand.New(rand.NewPCG(seed, 0))
				declare := func(meaning uint64) []byte {
					return edits.Declare(kind, "default", "x", meaning, random.Uint64())
				}
				api.begin(t, seed, declare(random.Uint64()), declare(random.Uint64()))
				for range steps {
					meaning := random.Uint64()
					declared, respelt := declare(meaning), declare(meaning)
					target, current := api.locate(t, declared)
					preview, err := target.Preview(t.Context(), "app", declared, current)
					if err != nil {
						t.Fatalf("preview %s: %v", declared, err)
					}
					if got, shown := edits.Content(api.apply(t, declared)), edits.Content(preview); got != shown {
						t.Errorf("the preview differs\n  got %s\nshown %s", got, shown)
					}
					if err := edits.Verify(t.Context(), api.config, declared); err != nil {
						t.Fatalf("%v\n  before %s", err, edits.Content(current))
					}
					writes := api.writes
					api.apply(t, respelt)
					if api.writes != writes || !bytes.Equal(Canonical(declared), Canonical(respelt)) {
						t.Fatalf("%d writes for an edit that changes nothing\nfrom %s\n  to %s",
							api.writes-writes, declared, respelt)
					}
				}
				applies, runs = applies+api.applies, runs+1
			})
		}
		if applies < runs {
			t.Errorf("only %d edits of a %s were server-side applies", applies, kind)
		}
	}
}

// begin gives an object one of the pasts that it can have.
func (f *fakeAPI) begin(t *testing.T, past uint64, first, second []byte) {
	t.Helper()
	var err error
	switch past % 4 {
	case 0:
		f.apply(t, first)
	case 1:
		err = edits.PatchThreeWay(f.config, "deploy", "app", first)
		// The patch may be refused, which leaves an object to carry over all the same.
		_ = edits.PatchThreeWay(f.config, "deploy", "app", second)
	case 2:
		err = edits.PatchThreeWay(f.config, "deploy@node", "app", first)
	case 3:
		err = edits.Create(t.Context(), f.config, first)
		f.apply(t, first)
	}
	if err != nil {
		t.Fatal(err)
	}
}

func declare(t *testing.T, kind, rest string) []byte {
	t.Helper()
	version := map[bool]string{true: "apps/v1", false: "v1"}[kind == "Deployment" || kind == "StatefulSet"]
	if !strings.HasPrefix(rest, "metadata") {
		rest = "metadata: {name: x, namespace: default}, " + rest
	}
	declared, err := yaml.YAMLToJSON(fmt.Appendf(nil, "{apiVersion: %s, kind: %s, %s}", version, kind, rest))
	if err != nil {
		t.Fatal(err)
	}
	return declared
}

func TestEditsBesideOthers(t *testing.T) {
	for _, test := range []struct{ name, kind, before, patch, after, want, lacks string }{
		{
			name: "a null leaves what was filled in", kind: "PersistentVolumeClaim",
			before: "spec: {storageClassName: null}",
			patch:  `{"spec": {"storageClassName": "fast"}}`, after: "spec: {storageClassName: null, volumeName: v}",
			want: `"storageClassName":"fast"`,
		},
		{
			name: "an empty string that is a value is sent", kind: "PersistentVolumeClaim",
			before: "spec: {volumeName: v}",
			patch:  `{"spec": {"storageClassName": "fast"}}`, after: "spec: {storageClassName: ''}",
			want: `"storageClassName":""`,
		},
		{
			name: "a filled-in key stays", kind: "Secret", before: "stringData: {ca: ''}",
			patch: `{"data": {"ca": "Y2E="}}`, after: "stringData: {ca: '', b: b}", want: `"ca":"Y2E="`,
		},
		{
			name: "a filled-in key outlasts its placeholder", kind: "ConfigMap", before: "data: {ca: ''}",
			patch: `{"data": {"ca": "filled"}}`, after: "data: {b: b}", want: `"ca":"filled"`,
		},
		{
			name: "a value can be emptied", kind: "ConfigMap", before: "data: {a: one}",
			patch: `{"data": {"a": "edited"}}`, after: "data: {a: ''}", want: `"a":""`,
		},
		{
			name: "another's key outlasts the map", kind: "ConfigMap", before: "data: {a: mine}",
			patch: `{"data": {"b": "theirs"}}`, after: "data: null", want: "theirs", lacks: "mine",
		},
		{
			name: "an edited key goes when it leaves the file", kind: "ConfigMap", before: "data: {a: one, b: two}",
			patch: `{"data": {"a": "edited"}}`, after: "data: {b: two}", want: "two", lacks: "edited",
		},
		{
			name: "a key goes after the managers were erased", kind: "ConfigMap", before: "data: {a: one, b: two}",
			patch: `{"metadata": {"managedFields": [{}]}}`, after: "data: {b: two}", want: "two", lacks: "one",
		},
		{
			name: "a renumbered port is put back", kind: "Service", before: "spec: {ports: [{name: web, port: 80}]}",
			patch: `{"spec": {"ports": [{"name": "web", "port": 81}]}}`,
			after: "spec: {ports: [{name: web, port: 80}]}", want: `"port":80`, lacks: "81",
		},
		{
			name: "another's port stays", kind: "Service",
			before: "spec: {ports: [{name: a, port: 443}, {name: b, port: 80}]}",
			patch: `{"spec": {"ports": [{"name": "a", "port": 443}, {"name": "b", "port": 80}, ` +
				`{"name": "c", "port": 443, "protocol": "UDP"}]}}`,
			after: "spec: {ports: [{name: b, port: 80}]}", want: "UDP", lacks: `"name":"a"`,
		},
		{
			name: "a restart's annotation stays", kind: "Deployment",
			before: "spec: {template: {metadata: {annotations: {a: mine}}}}",
			patch:  `{"spec": {"template": {"metadata": {"annotations": {"restartedAt": "noon"}}}}}`,
			after:  "spec: {replicas: 2}", want: "noon", lacks: "mine",
		},
	} {
		t.Run(test.name, func(t *testing.T) {
			api, after := newFakeAPI(t), declare(t, test.kind, test.after)
			stale := api.apply(t, declare(t, test.kind, test.before))
			target, _ := api.locate(t, after)
			if _, err := target.client.Patch(t.Context(), "x", types.MergePatchType, []byte(test.patch),
				metav1.PatchOptions{FieldManager: "other"}); err != nil {
				t.Fatal(err)
			}
			// Both must notice that the object has changed since it was read.
			preview, previewErr := target.Preview(t.Context(), "app", after, stale)
			applied, err := target.Apply(t.Context(), "app", after, stale)
			if err != nil || previewErr != nil {
				t.Fatal(err, previewErr)
			}
			for _, got := range []string{edits.Content(preview), edits.Content(applied)} {
				if !strings.Contains(got, test.want) || test.lacks != "" && strings.Contains(got, test.lacks) {
					t.Errorf("got %s, want %s and no %s", got, test.want, test.lacks)
				}
			}
		})
	}
}

func TestAnEmptyListLeavesACustomResource(t *testing.T) {
	gadget := func(spec string) *Object {
		object, err := decode([]byte(`{"apiVersion":"example.test/v1","kind":"Gadget","metadata":{},"spec":` + spec +
			"}"))
		if err != nil {
			t.Fatal(err)
		}
		return object
	}
	previous := gadget(`{"a":[],"b":{"c":[]},"filled":[],"items":[{"d":[],"name":"x"}]}`)
	current := gadget(`{"a":[],"b":{"c":[]},"filled":[1],"items":[{"d":[],"name":"x"}],"theirs":[]}`)
	step, err := planEdit(previous.Object, gadget(`{"items":[{"name":"x"}]}`), current, nil)
	if err != nil || !step.needsUpdate {
		t.Fatalf("no update is planned (%v)", err)
	}
	got, want := edits.Content(step.current), edits.Content(gadget(`{"filled":[1],"items":[{"name":"x"}],"theirs":[]}`))
	if got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
