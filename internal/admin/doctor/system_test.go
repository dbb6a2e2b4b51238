package doctor

import (
	"os"
	"path/filepath"
	"testing"
)

func TestIPTablesIsEnoughOnlyWithoutNetworkPolicy(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("PATH", dir)
	for _, program := range []string{"iptables-restore", "mount"} {
		if err := os.WriteFile(filepath.Join(dir, program), nil, 0o700); err != nil {
			t.Fatal(err)
		}
	}
	for _, disabled := range []bool{false, true} {
		var e exam
		e.node.AgentConfig.DisableNPC = disabled
		e.programs(t.Context())
		if e.Failed() == disabled {
			t.Errorf("with --disable-network-policy=%t: %v", disabled, e.Findings)
		}
	}
}
