package source

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
)

func FuzzParse(f *testing.F) {
	for _, seed := range []string{
		configMap("a") + "---\n" + configMap("b") + "data: {a: &x [1, 0x1, .inf, ~], b: *x, <<: {c: !!binary aGk=}}\n",
		fmt.Sprintf(jsonMap, "a"),
		"apiVersion: v1\nkind: List\nitems:\n- {apiVersion: v1, kind: Secret, metadata: {name: a, " +
			"annotations: {a: b}}}\n", "[[[[", "&a [*a]", "%YAML 1.2\n---\n...\n",
	} {
		f.Add(seed, false)
		f.Add(seed, true)
	}
	f.Fuzz(func(t *testing.T, text string, isJSON bool) {
		name := map[bool]string{false: "f.yaml", true: "f.json"}[isJSON]
		objects, err := Parse(name, []byte(text))
		if err != nil && (!strings.HasPrefix(err.Error(), name+":") || len(objects) > 0) {
			t.Fatalf("%d objects and the error %v", len(objects), err)
		}
		for _, object := range objects {
			if !json.Valid(object.JSON) || object.Name == "" || object.Kind.Kind == "" || object.Position.Line < 1 {
				t.Fatalf("%s is %s", object.Position, object.JSON)
			}
		}
	})
}
