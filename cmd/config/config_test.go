package config

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/urfave/cli/v2"

	"knarr/internal/options"
)

const sample = "token: hunter2\ndisable: [traefik, coredns]\nkube-apiserver-arg: oidc-client-secret=hunter2\n"

func run(t *testing.T, content, line string) (output, file string, err error) {
	t.Helper()
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "KNARR_") || strings.HasPrefix(name, "K3S_") {
			t.Setenv(name, "")
		}
	}
	file = filepath.Join(t.TempDir(), "config.yaml")
	if err := os.WriteFile(file, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("KNARR_CONFIG_FILE", file)
	var out strings.Builder
	app := &cli.App{Commands: []*cli.Command{Command()}, Writer: &out, ErrWriter: &out}
	err = app.Run(strings.Fields("knarr config " + line))
	return out.String(), file, err
}

func TestCheck(t *testing.T) {
	for line, want := range map[string]string{
		"check":                      "The server configuration is valid",
		"check -s https://a --agent": "The agent configuration is valid",
	} {
		dir := t.TempDir()
		content := fmt.Sprintf("token: abc\ndata-dir: %s\nprivate-registry: %[1]s/registries.yaml\nwrite-kubeconfig: %[1]s/admin.yaml\n", dir)
		if output, file, err := run(t, content, line); err != nil || !strings.Contains(output, want+" (read "+file+")") {
			t.Errorf("%s: %q, %v", line, output, err)
		}
	}
}

func TestFailuresAreErrors(t *testing.T) {
	for line, want := range map[string]string{
		"check --agent":      "needs a server",
		"show -v many":       "not a whole number",
		"show --output yaml": "not text or json",
		"chekc":              "use check or show",
	} {
		if _, _, err := run(t, "", line); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v, want %s", line, err, want)
		}
	}
}

func TestShowJSON(t *testing.T) {
	output, file, err := run(t, sample, "show --output json -o /admin.yaml --disable a --profile cis")
	if err != nil {
		t.Fatal(err)
	}
	var report options.Report
	if err := json.Unmarshal([]byte(output), &report); err != nil {
		t.Fatal(err)
	}
	for _, want := range []options.Setting{
		{Name: "config", Value: file, Origin: "$KNARR_CONFIG_FILE"},
		{Name: "token", Value: "********", Origin: file + ":1"},
		{Name: "disable", Value: "traefik", Origin: file + ":2"},
		{Name: "disable", Value: "a", Origin: "--disable"},
		{Name: "kube-apiserver-arg", Value: "oidc-client-secret=********", Origin: file + ":3"},
		{Name: "write-kubeconfig", Value: "/admin.yaml", Origin: "--write-kubeconfig"},
		{Name: "cluster-dns", Value: "10.43.0.10", Origin: "default"},
		{Name: "protect-kernel-defaults", Value: "true", Origin: "--profile"},
		{Name: "secrets-encryption", Value: "true", Origin: "--profile"},
		{Name: "node-ip", Note: "detected", Origin: "default"},
	} {
		if !slices.Contains(report.Settings, want) {
			t.Errorf("no %+v in %s", want, output)
		}
	}
}

func TestShowText(t *testing.T) {
	output, file, err := run(t, sample, "show")
	flat := strings.Join(strings.Fields(output), " ")
	if err != nil || strings.Contains(output, "hunter2") ||
		!strings.Contains(flat, "token ******** "+file+":1") || !strings.Contains(flat, "write-kubeconfig-mode 0600 default") {
		t.Errorf("%v\n%s", err, output)
	}
}
