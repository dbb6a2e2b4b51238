package lab

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

const (
	tailLines = 30
	// dumpLimit is short because the server may be what hangs.
	dumpLimit = 15 * time.Second
)

// keepEvidence saves what explains a failure, and prints the end of each log.
func keepEvidence(t T, hosts []*Host) {
	if len(hosts) == 0 {
		return
	}
	dir, err := evidenceDir(t.Name())
	if err != nil {
		t.Logf("cannot keep the logs: %v", err)
		return
	}
	for _, h := range hosts {
		for name, content := range h.evidence(t) {
			path := filepath.Join(dir, h.Name, name)
			if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755),
				os.WriteFile(path, []byte(content), 0o644)); err != nil {
				t.Logf("cannot keep a log: %v", err)
			}
		}
	}
	t.Logf("logs are kept in %s", dir)
}

func evidenceDir(test string) (string, error) {
	parent := cmp.Or(os.Getenv("KNARR_TEST_LOGS"), os.TempDir())
	if err := os.MkdirAll(parent, 0o755); err != nil {
		return "", err
	}
	dir, err := os.MkdirTemp(parent, "knarr-"+strings.ReplaceAll(test, "/", "-")+"-")
	if err != nil {
		return "", err
	}
	// Readable by the user who called sudo.
	return dir, os.Chmod(dir, 0o755)
}

// evidence maps file names to content. It takes what it can get.
func (h *Host) evidence(t T) map[string]string {
	files := h.nodeLogs()
	h.mu.Lock()
	started := slices.Clone(h.started)
	h.mu.Unlock()
	for i, p := range started {
		if log, err := os.ReadFile(p.logPath); err == nil && len(p.args) > 0 {
			files[fmt.Sprintf("%02d-%s.log", i+1, filepath.Base(p.args[0]))] = fmt.Sprintf("# %s\n%s", p.name, log)
			t.Logf("the log of %s ends:\n%s", p.name, tail(string(log)))
		}
	}

	var processes strings.Builder
	for _, p := range h.Processes() {
		fmt.Fprintf(&processes, "%d\t%d\t%s\n", p.PID, p.Parent, p.CommandLine())
	}
	files["processes.txt"] = processes.String()

	dump := func(name string, args ...string) Result {
		r := h.RunCommand(Command{Args: args, Timeout: dumpLimit})
		files[name] = r.Output()
		return r
	}
	dump("network.txt", "sh", "-c", "ip address; ip route; ip -6 route; nft list ruleset")
	if _, err := h.Stat(KubeconfigPath); err != nil {
		return files
	}
	if r := dump("cluster.txt", "knarr", "kubectl", "get", "nodes,pods", "-A", "-o", "wide"); r.Err == nil {
		t.Logf("the cluster, from %s:\n%s", h.Name, tail(r.Stdout))
		dump("cluster.yaml", "knarr", "kubectl", "get", "nodes,pods,services,endpointslices", "-A", "-o", "yaml")
		dump("events.txt", "knarr", "kubectl", "events", "-A")
	}
	return files
}

// nodeLogs reads the log files of pods and daemons, which outlast the API.
func (h *Host) nodeLogs() map[string]string {
	files := map[string]string{}
	_ = h.Do(func() error {
		for _, pattern := range []string{"/var/log/pods/*/*/*.log", "/var/log/*.log", DataDir + "/*/*/*.log"} {
			paths, _ := filepath.Glob(pattern)
			for _, path := range paths {
				if content, err := os.ReadFile(path); err == nil {
					files[path] = string(content)
				}
			}
		}
		return nil
	})
	return files
}

func tail(log string) string {
	lines := strings.Split(strings.TrimRight(log, "\n"), "\n")
	return strings.Join(lines[max(0, len(lines)-tailLines):], "\n")
}
