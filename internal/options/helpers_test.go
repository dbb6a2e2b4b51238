package options

import (
	"math/rand"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/quick"

	"github.com/urfave/cli/v2"
)

// A scenario is one run of a command, in a directory of its own.
type scenario struct {
	role Role
	// file is config.yaml; files are any others.
	file  string
	files map[string]string
	env   map[string]string
	args  []string
}

type outcome struct {
	cfg *Config
	// The texts have the scenario's directory removed from their paths.
	err, stdout, stderr string
	dir                 string
}

func (s scenario) run(t *testing.T) outcome {
	t.Helper()
	var cfg *Config
	result := s.runCommand(t, Command(s.role, "run", "", func(_ *cli.Context, loaded *Review) error {
		cfg = loaded.Config
		return nil
	}))
	result.cfg = cfg
	return result
}

func (s scenario) mustRun(t *testing.T) outcome {
	t.Helper()
	result := s.run(t)
	if result.cfg == nil {
		t.Fatalf("not run: %s", result.err)
	}
	return result
}

func (s scenario) runCommand(t *testing.T, command *cli.Command) outcome {
	t.Helper()
	dir := t.TempDir()
	t.Chdir(dir)
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "KNARR_") || strings.HasPrefix(name, "K3S_") {
			t.Setenv(name, "")
		}
	}
	for name, value := range s.env {
		t.Setenv(name, value)
	}
	if s.file != "" || s.files == nil {
		writeFile(t, "config.yaml", s.file)
	}
	for name, content := range s.files {
		writeFile(t, name, content)
	}
	var stdout, stderr strings.Builder
	app := &cli.App{Name: "knarr", Commands: []*cli.Command{command}, Writer: &stdout, ErrWriter: &stderr, EnableBashCompletion: true}
	err := app.Run(append([]string{"knarr", "run", "--config", "config.yaml"}, s.args...))
	short := strings.NewReplacer(dir+"/", "").Replace
	result := outcome{stdout: short(stdout.String()), stderr: short(stderr.String()), dir: dir}
	if err != nil {
		result.err = short(err.Error())
	}
	return result
}

func writeFile(t *testing.T, name, content string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(name), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(name, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
}

func words(line string) []string { return strings.Fields(line) }

func seeded(count int) *quick.Config {
	return &quick.Config{MaxCount: count, Rand: rand.New(rand.NewSource(1))}
}
