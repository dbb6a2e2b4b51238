package corefile

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	_ "github.com/coredns/coredns/plugin/bind"
	_ "github.com/coredns/coredns/plugin/forward"
	_ "github.com/coredns/coredns/plugin/hosts"
)

// TestMain lets this program be the child that checks a Corefile.
func TestMain(m *testing.M) {
	if os.Args[0] != "coredns" {
		os.Exit(m.Run())
	}
	if err := Run(); err != nil {
		fmt.Fprintln(os.Stderr, "Error:", err)
		os.Exit(1)
	}
}

const (
	hostsOverride = "hosts {\n  192.0.2.50 nas.test\n  fallthrough\n}\n"
	zoneServer    = "zone.test:0 {\n  bind 127.0.0.1\n  forward . 127.0.0.2\n}\n"
)

// pod is CoreDNS's files, and what it last published.
type pod struct {
	t             *testing.T
	dir, problems string
	loader        *loader
}

func newPod(t *testing.T) *pod {
	p := &pod{t: t, dir: t.TempDir()}
	if err := os.MkdirAll(p.dir+"/custom/..data", 0o755); err != nil {
		t.Fatal(err)
	}
	p.write("../Corefile", strings.ReplaceAll(`.:0 {
    bind 127.0.0.1
    hosts DIR/NodeHosts {
        fallthrough
    }
    import DIR/custom/*.override
}
import DIR/custom/*.server
`, "DIR", p.dir))
	p.restart()
	return p
}

func (p *pod) restart() {
	p.loader = &loader{path: p.dir + "/Corefile", check: checkInChild, trial: newTrial(p.dir + "/trial")}
	p.loader.publish = func(problems string) { p.problems = problems }
}

func (p *pod) write(key, content string) {
	if err := os.WriteFile(filepath.Join(p.dir, "custom", key), []byte(content), 0o644); err != nil {
		p.t.Fatal(err)
	}
}

// expect loads, and checks the imported keys and a part of the problems.
func (p *pod) expect(imports, problem string) {
	p.t.Helper()
	got := "held"
	if input, err := p.loader.Load(serverType); err == nil {
		var names []string
		for line := range strings.Lines(string(input.Body())) {
			if strings.Contains(line, "import ") {
				names = append(names, filepath.Base(strings.TrimSpace(line)))
			}
		}
		got = strings.Join(names, " ")
	}
	if got != imports || !strings.Contains(p.problems, problem) || problem == "" && p.problems != "" {
		p.t.Errorf("got %q with the problems %q, want %q with %q", got, p.problems, imports, problem)
	}
}

func TestGoodKeysAreImported(t *testing.T) {
	p := newPod(t)
	p.expect("", "")
	p.write("lan.override", "\ufeff"+strings.ReplaceAll(hostsOverride, "\n", " \r\n"))
	p.write("empty.override", "")
	p.write("note.override", "# hosts\n")
	p.write("zone.server", zoneServer)
	p.write("zone.db", "not a Corefile {")
	p.expect("lan.override note.override zone.server", "")
}

func TestABadKeyIsLeftOutAlone(t *testing.T) {
	for _, test := range []struct{ key, content, problem string }{
		{"x.override", "\nforwrd . 127.0.0.2", "x.override:2 - Error during parsing: Unknown directive 'forwrd'"},
		{"x.override", "forward .", "x.override:1"},
		{"x.override", "forward . 127.0.0.2 {", "this { is never closed"},
		{"x.override", "}", "this } closes nothing"},
		{"x.override", "route53", "missing a plugin"},
		{"x.override", hostsOverride, "only be used once"},
		{"x.override", "hosts {\n192.0.2.1 a.test\n}", "x.override:1 - this hosts block would fail all other names"},
		{"x.override", "hosts", "fallthrough"},
		{"x.override", zoneServer, "Unknown directive 'zone.test:0'"},
		{"x.server", ".:0 {\nbind 127.0.0.1\n}", "already defined"},
		{"x.server", "a.test:0 {\nbind 192.0.2.201\n}", "cannot assign requested address"},
	} {
		t.Run(test.problem, func(t *testing.T) {
			p := newPod(t)
			p.write("lan.override", hostsOverride)
			p.write("zone.server", zoneServer)
			p.write(test.key, test.content)
			p.expect("lan.override zone.server", test.problem)
			p.expect("lan.override zone.server", "the key "+test.key+" of coredns-custom is left out: ")
		})
	}
}

func TestABadEditKeepsWhatRuns(t *testing.T) {
	p := newPod(t)
	p.write("zone.server", zoneServer)
	p.expect("zone.server", "")
	p.write("zone.server", strings.ReplaceAll(zoneServer, "forward", "forwrd"))
	p.expect("held", "zone.server of coredns-custom holds up all changes")
	p.write("zone.server", zoneServer)
	p.expect("zone.server", "")
}

func TestAKeyThatEndedCoreDNSIsLeftOutUntilItChanges(t *testing.T) {
	p := newPod(t)
	p.write("zone.server", zoneServer)
	p.expect("zone.server", "")
	p.loader.trial.end()
	p.restart()
	p.expect("zone.server", "")
	p.write("loop.override", "forward . 127.0.0.1")
	p.expect("loop.override zone.server", "")
	p.restart()
	p.expect("zone.server", "loop.override of coredns-custom is left out: CoreDNS exited")
	p.write("loop.override", "forward . 127.0.0.2")
	p.expect("loop.override zone.server", "")
}
