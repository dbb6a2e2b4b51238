package source

import (
	"math/rand"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/validation"
)

func TestName(t *testing.T) {
	for path, want := range map[string]string{
		"name.yaml": "name", "sub/name.yaml": "sub.name", "name.yml": "name.yml", "name.json": "name.json",
		"app/kustomization.yaml": "app.kustomization", "yml.yaml": "yml",
		"My_App.yaml": "my-app-HASH", "a.b.yaml": "a-b-HASH", "a/yml.yaml": "a-yml-HASH", "日本.yaml": "addon-HASH",
		"a.YAML": "a-yaml-HASH",
	} {
		if got := hashSuffix.ReplaceAllString(Name(path), "-HASH"); got != want {
			t.Errorf("Name(%q) = %q, want %q", path, got, want)
		}
	}
}

func TestNamesAreValidAndDistinct(t *testing.T) {
	owners := map[string]string{}
	claim := func(path string) bool {
		name := Name(path)
		owner, taken := owners[name]
		owners[name] = path
		return len(validation.IsDNS1123Subdomain(name)) == 0 && (!taken || owner == path)
	}
	checkProperty(t, 10000, func(r *rand.Rand) bool {
		var path string
		for range 1 + r.Intn(6) {
			path += pick(r, "a", "a", "A", "/", "/", ".", "-", "_", " ", "é", "\xff", "\n", "yml", "json", "yaml",
				strings.Repeat("x", 62))
		}
		path += pick(r, ".yaml", ".yml", ".json", ".YAML", "/Kustomization")
		return claim(path) && claim(Name(path)+".yaml")
	})
}

func TestDisabled(t *testing.T) {
	for disable, want := range map[string]bool{
		"c.d": true, "a": true, "a/b": true, "a/b/": true, Name("a/b/c.d.yaml"): true,
		"c": false, "b": false, "": false, "c.d.yaml": false,
	} {
		if got := Disabled("a/b/c.d.yaml", []string{disable}); got != want {
			t.Errorf("--disable=%q: got %v", disable, got)
		}
	}
}
