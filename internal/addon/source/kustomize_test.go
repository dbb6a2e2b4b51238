package source

import (
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestKustomization(t *testing.T) {
	root := tree{
		"app/kustomization.yaml": "\ufeffnamePrefix: p-\r\nresources: [own.yaml, nested, ../.base]\r\n" +
			"generatorOptions: {disableNameSuffixHash: true}\nconfigMapGenerator: [{name: g, files: [k=crlf.txt]}]\n" +
			"patches: [{path: patch.yaml}]\ntransformers: [labels.yaml]\n",
		"app/own.yaml":   "-> ../.elsewhere",
		".elsewhere":     "# c\n" + configMap("own"),
		"app/crlf.txt":   "a\r\n",
		"app/patch.yaml": configMap("own") + "data: {url: 'https://example.test'}",
		"app/labels.yaml": "apiVersion: builtin\nkind: LabelTransformer\nmetadata: {name: l}\nlabels: {a: " +
			"b}\nfieldSpecs: [{path: metadata/labels, create: true}]",
		"app/unused.yaml":          "[",
		"app/nested/Kustomization": "resources: [in.yaml]",
		"app/nested/in.yaml":       configMap("in"),
		".base/kustomization.yml":  "resources: [out.yaml]",
		".base/out.yaml":           configMap("out"),
	}.write(t)
	listing := Scan(root, nil)
	file := listing.Files["app.kustomization"]
	if len(listing.Files) != 1 || file == nil {
		t.Fatalf("got %v", listing.Files)
	}
	want := "p-own@app/own.yaml:2 (document 1), p-in@app/nested/in.yaml:1 (document 1), " +
		"p-out@.base/out.yaml:1 (document 1), p-g@app/kustomization.yaml"
	if got := outcome(root, file); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	for _, want := range []string{`"k":"a\r\n"`, "example.test", `"labels":{"a":"b"}`} {
		if !strings.Contains(contents(file), want) {
			t.Errorf("%s lacks %s", contents(file), want)
		}
	}
	if len(file.Inputs) != 9 || !slices.Contains(file.Inputs, filepath.Join(root, ".base/out.yaml")) {
		t.Errorf("inputs are %v", file.Inputs)
	}
	if alone := Load(filepath.Join(root, "app")); alone.Name != file.Name || alone.Checksum != file.Checksum {
		t.Errorf("Load gives %+v", alone)
	}
}

func TestEmptyInputs(t *testing.T) {
	root := tree{
		"app/kustomization.yaml": "resources: [full.yaml, emptied.yaml]", "app/full.yaml": configMap("full"),
		"app/emptied.yaml": "",
		"comment.yaml":     "# nothing\n---\n", "list.json": `{"apiVersion": "v1", "kind": "List", "items": []}`,
		"broken.yaml": "[",
	}.write(t)
	files := Scan(root, nil).Files
	for name, want := range map[string]bool{"app.kustomization": false, "comment": true, "list.json": true,
		"broken": false} {
		if files[name].IsEmpty() != want {
			t.Errorf("%s: IsEmpty is not %t", name, want)
		}
	}
	if got := files["app.kustomization"].EmptyInputs; !slices.Equal(got,
		[]string{filepath.Join(root, "app/emptied.yaml")}) {
		t.Errorf("the empty inputs are %v", got)
	}
}

func TestKustomizationErrors(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		t.Error("a URL was fetched")
	}))
	defer server.Close()
	// No git can be found, should a refusal be missing.
	t.Setenv("PATH", t.TempDir())
	const own, remote = "app/kustomization.yaml", "app/kustomization.yaml:1: URL is remote"
	for _, c := range []struct{ name, text, want string }{
		{"resource", "resources: [URL]", remote},
		{"other case", "Bases: [URL]", remote},
		{"patch", "patches: [{path: URL}]", remote},
		{"generator", "configMapGenerator: [{name: a, env: URL}]", remote},
		{"git", "components: ['git@127.0.0.1:a/b']", own + ":1: git@127.0.0.1:a/b is remote"},
		{"in a base", "resources: [base]", "app/base/kustomization.yaml:2: URL is remote"},
		{"in a transformer", "transformers: [remote.yaml]", "app/remote.yaml:1 (document 1): URL is remote"},
		{"plugin", "generators: [secret.yaml]", "app/secret.yaml:1 (document 1): plugins"},
		{"helm", "helmCharts: [{name: a}]", own + ":1: a kustomization cannot run Helm"},
		{"missing", "resources:\n- gone.yaml", own + ":2: gone.yaml: no such file"},
		{"broken resource", "resources: [broken.yaml]", "app/broken.yaml:5 (document 1): invalid YAML"},
		{"cycle", "resources: [.]", own + ": accumulating"},
		{"literal", "secretGenerator: [{name: a, literals: [hunter2]}]", own + ": "},
		{"secret patch", "resources: [secret.yaml]\npatches: [{patch: 'data: {a: hunter2}'}]", own + ": "},
	} {
		t.Run(c.name, func(t *testing.T) {
			root := tree{
				own:                           strings.ReplaceAll(c.text, "URL", "'"+server.URL+"'"),
				"app/base/kustomization.yaml": "resources:\n- " + server.URL,
				"app/remote.yaml": "apiVersion: builtin\nkind: PatchTransformer\nmetadata: " +
					"{name: a}\npath: " + server.URL,
				"app/secret.yaml": "apiVersion: v1\nkind: Secret\nmetadata: {name: a}",
				"app/broken.yaml": configMap("a") + "a: b: c",
			}.write(t)
			wantError(t, root, Load(filepath.Join(root, "app")), strings.ReplaceAll(c.want, "URL", server.URL))
		})
	}
}
