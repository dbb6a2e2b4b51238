package textfile

import "testing"

func TestAYAMLDirectiveBecomesAComment(t *testing.T) {
	for raw, want := range map[string]string{
		"%YAML 1.2\n---\na: b\n":                         "#YAML 1.2\n---\na: b\n",
		"\uFEFF%YAML 1.2\r\n---\r\n":                     "#YAML 1.2\n---\n",
		"# head\n%YAML  1.1 # why\n\n# more\n--- {}":     "# head\n#YAML  1.1 # why\n\n# more\n--- {}",
		"%YAML 1.2\n---\na: b\n...\n%YAML 1.2\n---\n":    "#YAML 1.2\n---\na: b\n...\n#YAML 1.2\n---\n",
		"%YAML 1.2\n%TAG ! tag:example.test:\n---\n":     "#YAML 1.2\n%TAG ! tag:example.test:\n---\n",
		"suricata.yaml: |\n  %YAML 1.1\n  ---\n  a: b\n": "suricata.yaml: |\n  %YAML 1.1\n  ---\n  a: b\n",
		"%YAML 1.2\n":      "%YAML 1.2\n",
		"%YAML 2.0\n---\n": "%YAML 2.0\n---\n",
	} {
		if got, err := Decode([]byte(raw)); err != nil || string(got) != want {
			t.Errorf("%q: got %q, %v", raw, got, err)
		}
	}
}
