package source

import (
	"fmt"
	"math/rand"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/quick"
)

// A tree maps paths to content. Content that starts with "-> " makes a link.
type tree map[string]string

func (files tree) writeTo(t testing.TB, root string) string {
	t.Helper()
	for name, content := range files {
		path := filepath.Join(root, name)
		must(t, os.MkdirAll(filepath.Dir(path), 0o700))
		if target, isLink := strings.CutPrefix(content, "-> "); isLink {
			must(t, os.Symlink(target, path))
		} else {
			must(t, os.WriteFile(path, []byte(content), 0o600))
		}
	}
	return root
}

func (files tree) write(t testing.TB) string { return files.writeTo(t, t.TempDir()) }

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// configMap has four lines.
func configMap(name string) string {
	return "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: " + name + "\n"
}

// outcome is a file's error or its objects, with paths relative to root.
func outcome(root string, file *File) string {
	var parts []string
	for _, object := range file.Objects {
		parts = append(parts, fmt.Sprintf("%s@%s", object.Name, object.Position))
	}
	if file.Err != nil {
		parts = append(parts, file.Err.Error())
	}
	return strings.ReplaceAll(strings.Join(parts, ", "), root+"/", "")
}

// wantError also checks that no error shows the password that tests use.
func wantError(t *testing.T, root string, file *File, prefix string) {
	t.Helper()
	if got := outcome(root, file); file.Err == nil || !strings.HasPrefix(got, prefix) ||
		strings.Contains(got, "hunter2") {
		t.Errorf("got %q, want an error that starts with %q", got, prefix)
	}
}

func checkProperty(t *testing.T, count int, property func(*rand.Rand) bool) {
	t.Helper()
	must(t, quick.Check(func(seed int64) bool { return property(rand.New(rand.NewSource(seed))) },
		&quick.Config{MaxCount: count, Rand: rand.New(rand.NewSource(1))}))
}

func pick(r *rand.Rand, choices ...string) string { return choices[r.Intn(len(choices))] }
