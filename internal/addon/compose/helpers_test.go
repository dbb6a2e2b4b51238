package compose

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// disk stands in for package source.
type disk struct{}

func (disk) Read(path string) ([]byte, error) { return os.ReadFile(path) }

func (disk) Parse(_ string, text []byte) (documents []Document, err error) {
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	for {
		var tree yaml.Node
		switch err := decoder.Decode(&tree); {
		case errors.Is(err, io.EOF):
			return documents, nil
		case err != nil:
			return nil, err
		}
		documents = append(documents, Document{tree.Content[0], 1})
	}
}

// A folder maps paths to content. Content that starts with "-> " makes a link.
type folder map[string]string

// source writes the files as the project shop in a manifests directory.
func (f folder) source(t testing.TB) Source {
	t.Helper()
	root := t.TempDir()
	dir := filepath.Join(root, "shop")
	for name, content := range f {
		path := filepath.Join(dir, name)
		err := os.MkdirAll(filepath.Dir(path), 0o700)
		if target, isLink := strings.CutPrefix(content, "-> "); isLink {
			err = errors.Join(err, os.Symlink(target, path))
		} else {
			err = errors.Join(err, os.WriteFile(path, []byte(content), 0o600))
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	source := Source{Paths: []string{dir + "/compose.yaml"}, Name: "shop", ManifestsDir: root, Files: disk{}}
	if _, found := f["override.yaml"]; found {
		source.Paths = append(source.Paths, dir+"/override.yaml")
	}
	return source
}

type rendered struct {
	Result
	t *testing.T
}

func render(t *testing.T, source Source) rendered {
	t.Helper()
	result, err := Render(source)
	if err != nil {
		t.Fatal(err)
	}
	return rendered{result, t}
}

func renderText(t *testing.T, text string) rendered {
	t.Helper()
	return render(t, folder{"compose.yaml": text}.source(t))
}

func nameOf(object Object) string {
	return object.Value.GetObjectKind().GroupVersionKind().Kind + "/" + object.Value.(metav1.Object).GetName()
}

func (r rendered) names() string {
	var names []string
	for _, object := range r.Objects {
		names = append(names, nameOf(object))
	}
	return strings.Join(names, " ")
}

func (r rendered) object(name string) runtime.Object {
	r.t.Helper()
	for _, object := range r.Objects {
		if nameOf(object) == name {
			return object.Value
		}
	}
	r.t.Fatalf("there is no %s among %s", name, r.names())
	return nil
}

func (r rendered) template(deployment string) corev1.PodTemplateSpec {
	r.t.Helper()
	return r.object("Deployment/" + deployment).(*appsv1.Deployment).Spec.Template
}

// expect looks for parts in an object's JSON, written with ' for ". One that starts with ! must be absent.
func (r rendered) expect(name string, parts ...string) {
	r.t.Helper()
	text := strings.ReplaceAll(encoded(r.object(name)), `"`, "'")
	for _, part := range parts {
		if wanted, absent := strings.CutPrefix(part, "!"); strings.Contains(text, wanted) == absent {
			r.t.Errorf("%s: want %s in %s", name, part, text)
		}
	}
}

func equal[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("got %v, want %v", got, want)
	}
}

// web is a project of one service, whose given keys start on line 4.
func web(keys ...string) string {
	return "services:\n  web:\n    image: app\n    " + strings.Join(keys, "\n    ") + "\n"
}
