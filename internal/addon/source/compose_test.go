package source

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"knarr/internal/protocol/datamarker"
)

const composeWeb = "services:\n  web:\n    image: app\n"

func TestComposeProjects(t *testing.T) {
	root := filepath.Join(t.TempDir(), manifestsDirName)
	files := Scan(tree{
		"compose.yaml": "name: top\n" + composeWeb, "compose.override.yaml": "services: {web: {tty: true}}",
		"plain.yaml": configMap("plain"),

		"a/app/docker-compose.yml": composeWeb + "    configs: [c]\nconfigs: {c: {file: conf/settings.yaml}}",
		"a/app/conf/settings.yaml": "[", "a/app/data.json": "[",
		"b/app/compose.yaml": composeWeb, "b/app/docker-compose.yaml": "[",
		"b/app/compose.yaml.patch": "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: web}\nspec: {paused: true}",

		"skipped/compose.yaml": composeWeb, "skipped/compose.yaml.skip": "", "empty/compose.yaml": "# nothing",
		"objects/compose.yml": configMap("named-so"), "objects/beside.yaml": configMap("beside"),
		"removed/" + datamarker.Name: "", "removed/data/written.yaml": configMap("written"),
		"remade/" + datamarker.Name + "/.keep": "", "remade/data/written.yaml": configMap("written"),

		"inline/compose.yaml": composeWeb + "configs:\n  c:\n    content: |\n      {\"kind\": 1}",
	}.writeTo(t, root), nil).Files

	want := map[string]string{
		"compose": "top@compose.yaml:1, web@compose.override.yaml:1", "plain": "plain@",
		"a.app.docker-compose.yml": "a-app@", "b.app.compose": "b-app@",
		"skipped.compose": "", "empty.compose": "", "objects.compose.yml": "named-so@", "objects.beside": "beside@",
		"inline.compose": "inline@",
	}
	if got := slices.Sorted(maps.Keys(files)); !slices.Equal(got, slices.Sorted(maps.Keys(want))) {
		t.Fatalf("the Addons are %v", got)
	}
	for name, start := range want {
		file := files[name]
		if got := outcome(root, file); file.Err != nil || !strings.HasPrefix(got, start) {
			t.Errorf("%s: got %q, want %q", name, got, start)
		}
		if alone := Load(file.Path); alone.Checksum != file.Checksum && !file.Skipped {
			t.Errorf("%s alone gives %s", name, outcome(root, alone))
		}
	}
	if b := files["b.app.compose"]; !strings.Contains(contents(b), `"paused":true`) ||
		!strings.HasPrefix(b.LeftOut, "docker-compose.yaml is left out") {
		t.Errorf("got %s, and the note %q", contents(b), b.LeftOut)
	}
	if !files["skipped.compose"].Skipped || !files["empty.compose"].IsEmpty() ||
		!IsPlainDirectory(root) || IsPlainDirectory(root+"/b/app") {
		t.Error("a skipped or empty project, or a project's folder, is taken for something else")
	}
	if got := ComposeFileAbove(root, root+"/a/app/conf/settings.yaml") + ComposeFileAbove(root, root+"/plain.yaml"); got !=
		root+"/a/app/docker-compose.yml" {
		t.Errorf("the Compose file above is %q", got)
	}
}

func TestComposeErrors(t *testing.T) {
	for want, files := range map[string]tree{
		"compose.yaml:4 (document 1): invalid YAML": {"compose.yaml": composeWeb + "\ttty: true"},
		"compose.yaml:6: services.web.build":        {"compose.yaml": "# head\n---\n" + composeWeb + "    build: ."},
		"compose.yaml: knarr takes its file c.json": {
			"compose.yaml": composeWeb + "    configs: [c]\nconfigs: {c: {file: c.json}}", "c.json": "{}",
		},
		"compose.yaml:4: services.web.volumes: knarr would take": {"compose.yaml": composeWeb + "    volumes: [./d:/d]"},
		"compose.override.yml: cannot read":                      {"compose.yaml": composeWeb, "compose.override.yml": "-> gone"},
		".env:2: the line is not valid UTF-8":                    {"compose.yaml": composeWeb, ".env": "\nA=hunter2\xff"},
	} {
		root := files.write(t)
		wantError(t, root, Scan(root, nil).Files["compose"], want)
	}
}

func TestComposeFilesAsPeopleSaveThem(t *testing.T) {
	clean := tree{"app/compose.yaml": composeWeb + "    environment:\n      A: ${A}\n", "app/.env": "A=1\n"}
	saved := tree{}
	for name, text := range clean {
		saved[name] = "\ufeff" + strings.ReplaceAll(text, "\n", "  \r\n")
	}
	want, got := Load(clean.write(t)+"/app"), Load(saved.write(t)+"/app")
	if got.Err != nil || got.Name != "app.compose" || got.Checksum != want.Checksum {
		t.Errorf("got %+v", got)
	}
}

func TestWatchFollowsAComposeProject(t *testing.T) {
	root := tree{
		"app/compose.yaml": composeWeb + "    env_file: web.env\n    volumes: [./data:/data, ./conf/a.yaml:/a:ro]",
		"app/web.env":      "A=1", "app/conf/a.yaml": "1",
	}.write(t)
	listings := make(chan Listing)
	go func() {
		_ = Watch(t.Context(), root, nil, func(listing Listing) {
			select {
			case listings <- listing:
			case <-t.Context().Done():
			}
		})
	}()
	// The test's deadline ends a wait for a change that is missed.
	await := func(holds func(Listing) bool) {
		for !holds(<-listings) {
		}
	}
	for _, edit := range []tree{
		{}, {"app/web.env": "A=$B"}, {"app/.env": "B=2"}, {"app/conf/a.yaml": "2"},
		{"app/compose.override.yaml": "services: {web: {tty: true}}"},
	} {
		want := Load(edit.writeTo(t, root) + "/app")
		await(func(listing Listing) bool {
			got := listing.Files["app.compose"]
			return !got.Writing && got.Checksum == want.Checksum
		})
	}
	if got := datamarker.Read(root + "/app"); !slices.Equal(got, []string{"data"}) {
		t.Errorf("the marker lists %q", got)
	}
	tree{"app/data/written.yaml": configMap("written")}.writeTo(t, root)
	must(t, os.Remove(root+"/app/compose.yaml"))
	await(func(listing Listing) bool { return listing.Files["app.compose"] == nil })
	if left := Scan(root, nil).Files; len(left) > 0 {
		t.Errorf("without its Compose file, the folder has the Addons %v", slices.Collect(maps.Keys(left)))
	}
}
