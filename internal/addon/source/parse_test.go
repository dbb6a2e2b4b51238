package source

import (
	"fmt"
	"math/rand"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"
)

const jsonMap = `{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "%s"}}`

func parseText(text string) ([]Object, error) {
	return Parse("f.yaml", []byte(text))
}

func TestObjectsAndPositions(t *testing.T) {
	a, b := configMap("a"), configMap("b")
	jsonA, jsonB := fmt.Sprintf(jsonMap, "a"), fmt.Sprintf(jsonMap, "b")
	for _, c := range []struct{ name, text, want string }{
		{"empty", "", ""},
		{"comments", "# one\n---\n\t\n# two\n---", ""},
		{"documents", "# c\n---\n" + a + "---\n--- # c\n\n" + b, "a@f.yaml:3 (document 1), b@f.yaml:10 (document 3)"},
		{"directive", "%YAML 1.2\n---\n" + a + "...\n", "a@f.yaml:3 (document 1)"},
		{"windows", "\ufeff" + strings.ReplaceAll(a, "\n", "\r\n"), "a@f.yaml:1 (document 1)"},
		{"UTF-16", "\xff\xfe" + strings.Join(strings.Split(a, ""), "\x00") + "\x00", "a@f.yaml:1 (document 1)"},
		{"JSON stream", jsonA + "\n\t" + jsonB, "a@f.yaml:1 (document 1), b@f.yaml:2 (document 2)"},
		{"JSON in YAML", jsonA + "\n--- " + jsonB, "a@f.yaml:1 (document 1), b@f.yaml:2 (document 2)"},
		{"List", "kind: List\nitems:\n- " + jsonA + "\n- " + jsonB, "a@f.yaml:3 (document 1), b@f.yaml:4 (document 1)"},
		{"typed list", "apiVersion: v1\nkind: PodList\nitems:\n- metadata: {name: a}", "a@f.yaml:4 (document 1)"},
		{"kind that ends in List", "apiVersion: x/v1\nkind: AllowList\nmetadata: {name: a}", "a@f.yaml:1 (document 1)"},
	} {
		t.Run(c.name, func(t *testing.T) {
			root := tree{"f.yaml": c.text}.write(t)
			if got := outcome(root, Load(filepath.Join(root, "f.yaml"))); got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

func TestParseErrors(t *testing.T) {
	a := configMap("a")
	bomb := a + "a0: &a0 [x]\n"
	for i := range 12 {
		bomb += fmt.Sprintf("a%d: &a%d [%s]\n", i+1, i+1, strings.Repeat(fmt.Sprintf("*a%d,", i), 9))
	}
	for _, c := range []struct{ name, file, text, want string }{
		{"indentation", "f.yaml", a + "---\n" + a + "data:\n  a: 1\n  b: 2\n c: 3\nd: 4\n",
			"13 (document 2): invalid YAML"},
		{"tab", "f.yaml", a + "data:\n\ta: b\n", "6 (document 1): invalid YAML: the line is indented with a tab"},
		{"fence", "f.yaml", "```yaml\n" + a, "1 (document 1): invalid YAML: the line is a Markdown fence"},
		{"no-break space", "f.yaml", "x:\u00a0b\n" + a, "1 (document 1): invalid YAML: the line has a no-break space"},
		{"no-break indent", "f.yaml", a + "data:\n\u00a0\u00a0a: b",
			"6 (document 1): the line is indented with no-break"},
		{"JSON comment", "f.json", "// c\n{}", "1 (document 1): invalid JSON: JSON has no comments"},
		{"JSON comma", "f.json", "{\"a\": 1,\n}", "2 (document 1): invalid JSON: remove the comma"},
		{"open quote", "f.yaml", a + "x: \"hunter2\ny: 1\n", "5 (document 1): invalid YAML"},
		{"star", "f.yaml", a + "x: *hunter2\n", "5 (document 1): invalid YAML: an alias"},
		{"tag", "f.yaml", a + "x: !!int hunter2\n", "5 (document 1): the value is not"},
		{"scalar", "f.yaml", "hunter2", "1 (document 1): this is not a Kubernetes object"},
		{"template", "f.yaml", a + "x: {{ hunter2 }}\n", "5 (document 1): a key must be text"},
		{"no apiVersion", "f.yaml", "kind: A", "1 (document 1): apiVersion is missing"},
		{"no kind", "f.yaml", "apiVersion: v1", "1 (document 1): kind is missing"},
		{"no name", "f.yaml", "apiVersion: v1\nkind: A", "1 (document 1): metadata.name is missing"},
		{"generateName", "f.yaml", strings.Replace(a, "name", "generateName", 1),
			"4 (document 1): metadata.generateName cannot"},
		{"label", "f.yaml", a + "  labels:\n    a: b\n    c: yes\n",
			"7 (document 1): metadata.labels.c must be a string"},
		{"annotation", "f.yaml", a + "  annotations: {a: 1}\n",
			"5 (document 1): metadata.annotations.a must be a string"},
		{"key twice", "f.yaml", a + a, `5 (document 1): the key "apiVersion" is already on line 1`},
		{"object twice", "f.yaml", a + "---\n" + a + "  namespace: default\n",
			"6 (document 2): ConfigMap default/a is already"},
		{"encoding", "f.yaml", a + "# \xe9\n", "5: the line is not valid UTF-8"},
		{"aliases", "f.yaml", bomb, "11 (document 1): aliases expand"},
		{"alias cycle", "f.yaml", "a: &a [*a]", "1 (document 1): values are nested"},
		{"nesting", "f.yaml", strings.Repeat("[", 20000), "1 (document 1): values are nested"},
		{"parts", "f.yaml", "kind: List\nitems: [" + strings.Repeat("1,", maxDocumentParts),
			"1 (document 1): the document has more"},
		{"objects", "f.yaml", strings.Repeat(a+"---\n", maxObjects+1), "25001 (document 5001): there are more"},
		{"JSON syntax", "f.json", fmt.Sprintf(jsonMap, "a") + "\n{\n\"a\": hunter2\n}", "3 (document 2): invalid JSON"},
		{"JSON cut short", "f.json", "{\n\"a\": 1,\n", "2 (document 1): invalid JSON: the text ends"},
		{"JSON key twice", "f.json", "{\"a\": 1,\n\"a\": 2}", `2 (document 1): the key "a"`},
	} {
		t.Run(c.name, func(t *testing.T) {
			root := tree{c.file: c.text}.write(t)
			wantError(t, root, Load(filepath.Join(root, c.file)), c.file+":"+c.want)
		})
	}
}

func TestLargeFileIsRefused(t *testing.T) {
	root := tree{"f.yaml": ""}.write(t)
	path := filepath.Join(root, "f.yaml")
	must(t, os.Truncate(path, maxFileBytes+1))
	wantError(t, root, Load(path), "f.yaml: the file is larger than the limit")
}

func TestValuesAreKubectls(t *testing.T) {
	checkProperty(t, 5000, func(r *rand.Rand) bool {
		var word string
		for range 1 + r.Intn(3) {
			word += pick(r, "0", "1", "8", "0x", "0o", "0b", "_", ".", "e", "+", "yes", "Off", "n", "~", "null",
				"2001-01-02", "1:30", "inf",
				"18446744073709551615", "<")
		}
		text := configMap("a") + fmt.Sprintf(pick(r, "x: %s", "x: -%s", "x: '%s'", "x: !!str %s", "x: |\n  %s\n",
			"x: >-\n  a\n  %s",
			"x: &x {a: %s, b: 1}\nz: {a: 0, <<: [*x, {a: 2, c: 3}], b: 4}", "on: {1: a, 1.50: b, 010: %s}"), word)
		want, wantErr := yaml.YAMLToJSON([]byte(text))
		objects, err := parseText(text)
		if (err == nil) != (wantErr == nil) || err == nil && string(objects[0].JSON) != string(want) {
			t.Logf("%s\ngot %v, want %s, %v", text, err, want, wantErr)
			return false
		}
		return true
	})
}

func TestDamagedTextFailsWithAPosition(t *testing.T) {
	checkProperty(t, 5000, func(r *rand.Rand) bool {
		text := pick(r, configMap("a")+"---\n"+configMap("b"), fmt.Sprintf(jsonMap, "a"), "")
		for range 1 + r.Intn(4) {
			at := r.Intn(len(text) + 1)
			text = text[:at] + pick(r, "\n", "\t", ": ", "- ", "{", "}", "[", "\"", "&a ", "*a ", "!", "? ", "---",
				"...", "%", "#", "\u2028", "\x01") + text[at:]
		}
		_, err := parseText(text)
		return err == nil || strings.HasPrefix(err.Error(), "f.yaml:")
	})
}

func BenchmarkParse20MB(b *testing.B) {
	var text strings.Builder
	for i := 0; text.Len() < 20<<20; i++ {
		fmt.Fprintf(&text, "---\napiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\nmetadata:\n"+
			"  name: c%d\nspec:\n  properties:\n", i)
		for field := range 3000 {
			fmt.Fprintf(&text, "          field%d:\n            description: |-\n"+
				"              Says what the field is for, at the usual length.\n            type: string\n", field)
		}
	}
	path := filepath.Join(tree{"f.yaml": text.String()}.write(b), "f.yaml")
	for b.Loop() {
		must(b, Load(path).Err)
	}
}
