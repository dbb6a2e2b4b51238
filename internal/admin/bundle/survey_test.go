package bundle

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"knarr/pkg/daemons/config"
)

func writeFiles(t *testing.T, files map[string]string) (dir string) {
	t.Helper()
	dir = t.TempDir()
	for name, text := range files {
		path := filepath.Join(dir, name)
		err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o600))
		if err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func manifest(apiVersion, kind, spec string) string {
	return fmt.Sprintf("apiVersion: %s\nkind: %s\nmetadata: {name: web}\nspec: %s\n", apiVersion, kind, spec)
}

func pod(image string) string { return manifest("v1", "Pod", "{containers: [{image: '"+image+"'}]}") }

func TestSurveyFindsPodsImagesInAnyKind(t *testing.T) {
	custom := func(spec string) string { return manifest("example.com/v1", "Widget", spec) }
	for _, c := range []struct{ name, text, images, alwaysPulled string }{
		{"a pod", pod("nginx:1"), "docker.io/library/nginx:1", ""},
		{"no tag", pod("r.example/a"), "r.example/a:latest", "r.example/a:latest"},
		{"built in", pod("localhost/knarr/pause:builtin"), "", ""},
		{
			"all lists, at any depth",
			custom("{pools: [{pod: {initContainers: [{image: r.example/a:1}]," +
				" ephemeralContainers: [{image: r.example/b:1}]," +
				" volumes: [{image: {reference: r.example/c:1, pullPolicy: Always}}]}}]}"),
			"r.example/a:1 r.example/b:1 r.example/c:1", "r.example/c:1",
		},
		{"another shape", custom("{image: logo.png, containers: {image: 3}}"), "", ""},
		{
			"a schema's default",
			manifest("apiextensions.k8s.io/v1", "CustomResourceDefinition", "{default: {containers: [{image: a}]}}"),
			"", "",
		},
	} {
		needs, err := Survey(t.Context(), writeFiles(t, map[string]string{"app.yaml": c.text}), &config.Control{})
		images := strings.Join(slices.Sorted(maps.Keys(needs.Images)), " ")
		alwaysPulled := strings.Join(slices.Sorted(maps.Keys(needs.AlwaysPulled)), " ")
		if err != nil || images != c.images || alwaysPulled != c.alwaysPulled {
			t.Errorf("%s: got %q, always pulled %q, %v", c.name, images, alwaysPulled, err)
		}
	}
}

func TestSurveyFailsUnlessTheFaultyFileIsDisabled(t *testing.T) {
	for _, text := range []string{"kind: [", pod("Not An Image")} {
		dir := writeFiles(t, map[string]string{"good.yaml": pod("nginx:1"), "faulty.yaml": text})
		if _, err := Survey(t.Context(), dir, &config.Control{}); !strings.Contains(fmt.Sprint(err), "faulty.yaml") {
			t.Errorf("%q: got %v", text, err)
		}
		needs, err := Survey(t.Context(), dir, &config.Control{Disables: []string{"faulty"}})
		if err != nil || len(needs.Images) != 1 {
			t.Errorf("%q, disabled: got %v, %v", text, needs.Images, err)
		}
	}
}
