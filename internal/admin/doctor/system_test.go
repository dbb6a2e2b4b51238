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

func TestCgroups(t *testing.T) {
	const v1 = "4:cpu,cpuacct:/\n3:cpuset:/\n2:pids:/\n"
	for _, c := range []struct{ controllers, membership, want string }{
		{"cpuset cpu io memory pids\n", "0::/\n", "ok: v2, with cpu, cpuset, memory and pids"},
		{"cpu io pids\n", "0::/\n", "failure: these controllers are off: cpuset, memory"},
		{"", v1 + "1:memory:/\n", "warning: v1, which Kubernetes has deprecated"},
		{"", v1, "failure: these controllers are off: memory"},
		{"", "", "failure: these controllers are off: cpu, cpuset, memory, pids"},
	} {
		var e exam
		e.cgroups(c.controllers, c.membership)
		if got := string(e.Findings[0].Level) + ": " + e.Findings[0].Detail; got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}
