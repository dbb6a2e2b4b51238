package source

import (
	"encoding/json"
	"fmt"
	"math/rand"
	"path/filepath"
	"reflect"
	"runtime"
	"strings"
	"testing"
)

func manyDocuments(count int) string {
	var text strings.Builder
	for i := range count {
		fmt.Fprintf(&text, "---\n%sdata: {value: old}\n", configMap(fmt.Sprint("c", i)))
	}
	return text.String()
}

// largeList is as kubectl exports it. Each item has some 2 kB of short lines.
func largeList(count int) string {
	var text strings.Builder
	text.WriteString("apiVersion: v1\nitems:\n")
	for i := range count {
		fmt.Fprintf(&text, "- apiVersion: v1\n  kind: ConfigMap\n  metadata:\n    name: c%d\n  data:\n    value: old\n",
			i)
		for key := range 180 {
			fmt.Fprintf(&text, "    k%d: v\n", key)
		}
	}
	return text.String() + "kind: List\nmetadata:\n  resourceVersion: \"\"\n"
}

func asJSON(t testing.TB, list string) string {
	t.Helper()
	_, value, err := section{text: []byte(list)}.parse(new(int))
	must(t, err)
	text, err := json.MarshalIndent(value, "", " ")
	must(t, err)
	return string(text)
}

// parseWhole builds one tree for each document, however large.
func parseWhole(text string) ([]Object, error) {
	var c collector
	err := eachDocument("f.yaml", []byte(text), func(d document, value any) error {
		return c.add(value, d.root, d.position)
	})
	return c.objects, err
}

func TestLargeListsAreParsedByItem(t *testing.T) {
	padding := "- {apiVersion: v1, kind: Pod, metadata: {name: padding}, x: " + strings.Repeat("x",
		largeListBytes) + "}\n"
	const item = "- apiVersion: v1\n  kind: Pod\n  metadata: {name: a}\n"
	list := "kind: List\nitems:\n" + padding + item
	indented := strings.ReplaceAll("\n"+padding+item, "\n", "\n    ")
	for _, c := range []struct {
		name, text string
		sections   int
	}{
		{"export", largeList(150), 150},
		{"JSON", "\n\n" + asJSON(t, largeList(150)), 150},
		{"JSON with items last",
			`{"kind": "PodList", "apiVersion": "v1", "x": {"items": [1]}, "items": [{"metadata": {"name": "a"}},` +
				"\n" + `{"metadata": {"name": "b"}, "x": "` + strings.Repeat("x", largeListBytes) + `"}]}`, 2},
		{"indented, in a later document", configMap("c") + "---\nitems: # c\n" + indented + "\nkind: List", 3},
		{"comments and blank lines",
			list + "  x: |+\n    - a\n\n# - c\n-\n  " + strings.Replace(item[2:], ": a", ": b", 1), 3},
		{"typed", "apiVersion: v1\nkind: PodList\nitems:\n" + padding + "- metadata: {name: a}", 2},
		{"custom kind with items", "apiVersion: x/v1\nkind: Cart\nmetadata: {name: a}\nitems:\n" + padding, 1},
		{"items inside quotes", configMap("a") + "x: '\nitems:\n" + padding + "y'\n", 1},
		// These are parsed whole in the end, after their first items.
		{"shared anchor", list + "  x: &x 1\n" + strings.Replace(item, ": a", ": b", 1) + "  x: *x\n", 3},
		{"dash inside quotes", list + "  x: \"a\n- b\"\n", 2},
	} {
		t.Run(c.name, func(t *testing.T) {
			want, err := parseWhole(c.text)
			must(t, err)
			var cache parseCache
			got, err := parseManifest(reading{input: input{path: "f.yaml"}, raw: []byte(c.text)}, &cache)
			must(t, err)
			if !reflect.DeepEqual(got, want) || len(cache.current) != c.sections {
				t.Errorf("%d objects from %d sections differ from the %d of the whole text, or from %d sections",
					len(got), len(cache.current), len(want), c.sections)
			}
		})
	}
	root := tree{"f.yaml": list + "  x: a: hunter2\n" + item,
		"many.yaml": list + strings.Repeat(item, 2*maxObjects)}.write(t)
	wantError(t, root, Load(filepath.Join(root, "many.yaml")), "many.yaml:15001 (document 1): there are more than")
	wantError(t, root, Load(filepath.Join(root, "f.yaml")), "f.yaml:7 (document 1): invalid YAML")
}

func TestObjectThatTheAPICannotTakeIsNotParsed(t *testing.T) {
	root := tree{
		"f.yaml":      configMap("a") + "---\n" + configMap("b") + "data:\n" + strings.Repeat("  key: v\n", 1_200_000),
		"padded.yaml": configMap("a") + strings.Repeat("# a comment\n", 400_000) + strings.Repeat(" ", maxObjectBytes),
	}.write(t)
	must(t, Load(filepath.Join(root, "padded.yaml")).Err)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	wantError(t, root, Load(filepath.Join(root, "f.yaml")), "f.yaml:6 (document 2): the object is larger than the 3 MiB")
	runtime.ReadMemStats(&after)
	if allocated := (after.TotalAlloc - before.TotalAlloc) >> 20; allocated > 44 {
		t.Errorf("11 MB of text took %d MiB", allocated)
	}
}

// reloaded saves text as the candidate's file and loads it after old.
func reloaded(t testing.TB, c candidate, old *File, text string) *File {
	t.Helper()
	tree{filepath.Base(c.path): text}.writeTo(t, filepath.Dir(c.path))
	file, _ := reload(c, old, []input{{path: c.path}})
	return file
}

func TestEditParsesOneObject(t *testing.T) {
	for name, text := range map[string]string{"documents": manyDocuments(150), "List": largeList(150),
		"JSON": asJSON(t, largeList(150))} {
		c := candidate{path: filepath.Join(t.TempDir(), "f.yaml")}
		first := reloaded(t, c, &File{}, text)
		emptied := reloaded(t, c, first, "")
		broken := reloaded(t, c, emptied, "a: b: c")
		edited := reloaded(t, c, broken, "\n"+strings.Replace(text, "old", "new", 1))
		parsed := 0
		for i, object := range edited.Objects {
			if &object.JSON[0] != &first.Objects[i].JSON[0] {
				parsed++
			}
		}
		if parsed != 1 || !reflect.DeepEqual(edited.Objects, Load(c.path).Objects) {
			t.Errorf("%s: %d objects were parsed again, or they differ from those of a fresh load", name, parsed)
		}
	}
}

func TestReloadEqualsFreshLoad(t *testing.T) {
	root := tree{"f.yaml.patch": configMap("kept") + "data: {patched: x}\n"}.write(t)
	c, file := candidate{path: filepath.Join(root, "f.yaml")}, &File{}
	checkProperty(t, 300, func(r *rand.Rand) bool {
		documents := []string{configMap("kept")}
		for range r.Intn(4) {
			name := pick(r, "a", "b", "c", "d", "e")
			documents = append(documents,
				pick(r, "", "# c\n\n")+pick(r, configMap(name), configMap(name)+"x: &x 1\nz: *x\n",
					"kind: List\nitems:\n- "+fmt.Sprintf(jsonMap, name)+"\n", "", "a: b: c\n"))
		}
		r.Shuffle(len(documents), func(i, j int) { documents[i], documents[j] = documents[j], documents[i] })
		file = reloaded(t, c, file, strings.Join(documents, "---\n"))
		fresh := Load(c.path)
		return reflect.DeepEqual(file.Objects, fresh.Objects) && outcome(root, file) == outcome(root, fresh)
	})
}

func BenchmarkParse11MBList(b *testing.B) {
	text := []byte(largeList(maxObjects))
	b.ReportAllocs()
	for b.Loop() {
		_, err := Parse("f.yaml", text)
		must(b, err)
	}
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	b.ReportMetric(float64(memory.HeapSys>>20), "MiB-peak-heap")
}

func BenchmarkEditAmong5000(b *testing.B) {
	c, text := candidate{path: filepath.Join(b.TempDir(), "f.yaml")}, manyDocuments(maxObjects)
	file := reloaded(b, c, &File{}, text)
	b.ReportAllocs()
	for i := 0; b.Loop(); i++ {
		file = reloaded(b, c, file, strings.Replace(text, "old", fmt.Sprint("new", i), 1))
		must(b, file.Err)
	}
}
