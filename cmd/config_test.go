package cmd

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"knarr/internal/options"
)

const sample = "token: hunter2\ndisable: [traefik, coredns]\nkube-apiserver-arg: oidc-client-secret=hunter2\n"

func TestConfigCheck(t *testing.T) {
	for line, want := range map[string]string{
		"config check":                      "The server configuration is valid",
		"config check -s https://a --agent": "The agent configuration is valid",
	} {
		output, file, err := run(t, "token: abc", line)
		if err != nil || !strings.Contains(output, want+" (read "+file+")") {
			t.Errorf("%s: %q, %v", line, output, err)
		}
	}
}

func TestConfigFailuresAreErrors(t *testing.T) {
	for line, want := range map[string]string{
		"config check --agent":             "needs a server",
		"config show -v many":              "not a whole number",
		"config show --output yaml":        "not text or json",
		"config check --node-name refused": "the components refuse it",
		"config chekc":                     "use check or show",
	} {
		if _, _, err := run(t, "", line); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v, want %s", line, err, want)
		}
	}
}

func TestConfigShowJSON(t *testing.T) {
	output, file, err := run(t, sample, "config show --output json -o /admin.yaml --disable a --profile cis")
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

func TestConfigShowText(t *testing.T) {
	output, file, err := run(t, sample, "config show")
	flat := strings.Join(strings.Fields(output), " ")
	if err != nil || strings.Contains(output, "hunter2") ||
		!strings.Contains(flat, "token ******** "+file+":1") ||
		!strings.Contains(flat, "write-kubeconfig-mode 0600 default") {
		t.Errorf("%v\n%s", err, output)
	}
}
