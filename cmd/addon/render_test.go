package addon

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/urfave/cli/v2"

	"knarr/internal/addon/source"
)

func runCommand(arguments ...string) (string, error) {
	var out strings.Builder
	app := &cli.App{Commands: []*cli.Command{Command()}, Writer: &out, ErrWriter: &out}
	err := app.Run(append([]string{"knarr", "addon"}, arguments...))
	return out.String(), err
}

func TestRenderPrintsAManifest(t *testing.T) {
	for _, path := range []string{"../../examples/compose", "../../examples/hello.yaml"} {
		text, err := runCommand("render", path)
		printed, parseErr := source.Parse("output.yaml", []byte(text))
		want := source.Load(path).Objects
		if err != nil || parseErr != nil || len(printed) != len(want) || len(want) == 0 {
			t.Fatalf("%s: %v, %v:\n%s", path, err, parseErr, text)
		}
		for i, object := range printed {
			if string(object.JSON) != string(want[i].JSON) {
				t.Errorf("got %s, want %s", object.JSON, want[i].JSON)
			}
		}
	}
}

func TestABrokenProjectRendersNothingAndChecksWhole(t *testing.T) {
	path := filepath.Join(t.TempDir(), "compose.yaml")
	if err := os.WriteFile(path, []byte("services:\n  a: {build: .}\n  b: {build: .}\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	if text, err := runCommand("render", "../../examples/hello.yaml", path); text != "" || err == nil {
		t.Errorf("render gives %v and:\n%s", err, text)
	}
	if text, err := runCommand("check", path); err == nil || err.Error() != "problems found: 2" ||
		!strings.Contains(text, "compose.yaml:3: services.b.build") {
		t.Errorf("check gives %v and:\n%s", err, text)
	}
}
