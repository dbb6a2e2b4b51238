package options

import (
	"math/rand"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/quick"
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
	err, stderr string
	dir         string
}

func (s scenario) run(t *testing.T) outcome {
	t.Helper()
	result := outcome{dir: s.enter(t)}
	short := strings.NewReplacer(result.dir+"/", "").Replace
	var warnings strings.Builder
	review, err := ParseCommandLine("run", append(words("--config config.yaml"), s.args...)).Load(s.role, &warnings)
	result.stderr = short(warnings.String())
	if err != nil {
		result.err = short(err.Error())
	} else {
		result.cfg = review.Config
	}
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

// enter sets up the scenario's files and variables, and returns its directory.
func (s scenario) enter(t *testing.T) string {
	t.Helper()
	dir := t.TempDir()
	t.Chdir(dir)
	clearVariables(t)
	for name, value := range s.env {
		t.Setenv(name, value)
	}
	if s.file != "" || s.files == nil {
		writeFile(t, "config.yaml", s.file)
	}
	for name, content := range s.files {
		writeFile(t, name, content)
	}
	return dir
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

func clearVariables(t *testing.T) {
	for _, opt := range newTable(&target{}) {
		for _, name := range opt.variables() {
			t.Setenv(name, "")
		}
	}
}
