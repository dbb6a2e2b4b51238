package source

import (
	"path/filepath"
	"strings"
	"testing"
)

func TestPatch(t *testing.T) {
	const (
		pod    = "apiVersion: v1\nkind: Pod\nmetadata: {name: p}\n"
		chart  = "apiVersion: x/v1\nkind: Chart\nmetadata: {name: c}\n"
		secret = "apiVersion: v1\nkind: Secret\nmetadata: {name: s}\n"
		base   = "apiVersion: v1\nkind: Pod\nmetadata: {name: p, namespace: ns}\nspec: {containers: [{name: a, " +
			"image: a}, {name: b, image: b}]}\n---\n" +
			chart + "spec: {a: 1, b: 2, list: [1]}\n---\n" + secret
	)
	for _, c := range []struct{ name, patch, want, wantErr string }{
		{"merge by key", pod + "spec: {containers: [{name: b, image: new}]}",
			`[{"image":"a","name":"a"},{"image":"new","name":"b"}]`, ""},
		{"delete an entry", pod + "spec: {containers: [{name: a, $patch: delete}]}", `[{"image":"b","name":"b"}]`, ""},
		{"delete objects", pod + "$patch: delete\n---\n" + chart + "$patch: delete",
			`^{"apiVersion":"v1","kind":"Secret"`, ""},
		{"custom kind", chart + "spec: {a: null, list: [2]}", `"spec":{"b":2,"list":[2]}`, ""},
		{"no match", pod + "---\n" + configMap("x"), "", "f.yaml.patch:5 (document 2): the patch matches no object"},
		{"no merge key", pod + "spec: {containers: [{image: a}]}", "",
			"f.yaml.patch:1 (document 1): the patch does not fit"},
		{"secret", secret + "$patch: hunter2", "", "f.yaml.patch:1 (document 1): the patch does not fit"},
		{"dangling link", "-> nowhere", "", "f.yaml.patch: no such file"},
	} {
		t.Run(c.name, func(t *testing.T) {
			root := tree{"f.yaml": base}.write(t)
			plain := Load(filepath.Join(root, "f.yaml"))
			tree{"f.yaml.patch": c.patch}.writeTo(t, root)
			file := Load(plain.Path)
			if c.wantErr != "" {
				wantError(t, root, file, c.wantErr)
				return
			}
			must(t, file.Err)
			if got := contents(file); !strings.Contains("^"+got, c.want) {
				t.Errorf("%s lacks %s", got, c.want)
			}
			if file.Checksum == plain.Checksum || len(file.Inputs) != 2 {
				t.Errorf("the patch is not in the checksum, or not in %v", file.Inputs)
			}
		})
	}
}

func contents(file *File) (all string) {
	for _, object := range file.Objects {
		all += string(object.JSON)
	}
	return all
}
