package tools

import (
	"os"
	"path/filepath"
	"testing"

	"knarr/internal/base/atomicfile"
)

func configPath(t *testing.T) string {
	t.Helper()
	file, path, err := openCrictlConfig()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = file.Close() })
	return path
}

func TestTheNodesConfigIsPreferred(t *testing.T) {
	t.Setenv("KNARR_DATA_DIR", "")
	// Each variable overrides the one before.
	for _, variable := range []string{"K3S_DATA_DIR", "KNARR_DATA_DIR"} {
		dataDir := t.TempDir()
		t.Setenv(variable, dataDir)
		want := filepath.Join(dataDir, "agent/etc/crictl.yaml")
		if err := atomicfile.Write(want, nil, 0o600); err != nil {
			t.Fatal(err)
		}
		if got := configPath(t); got != want {
			t.Errorf("with %s: got %s, want %s", variable, got, want)
		}
	}
}

func TestTheFallbackConfigIsReadOnly(t *testing.T) {
	t.Setenv("KNARR_DATA_DIR", t.TempDir())
	path := configPath(t)
	if os.WriteFile(path, []byte("debug: true\n"), 0o600) == nil {
		t.Error("a change was accepted, and would be lost")
	}
	const want = "runtime-endpoint: unix:///run/k3s/containerd/containerd.sock\n"
	if got, err := os.ReadFile(path); err != nil || string(got) != want {
		t.Errorf("read %q, %v; want %q", got, err, want)
	}
}
