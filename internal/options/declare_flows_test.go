package options

import (
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"knarr/pkg/daemons/config"
)

func TestFlowCollector(t *testing.T) {
	for text, want := range map[string]string{
		"192.0.2.9:4739:udp": "192.0.2.9:4739:udp", "[FD00::9]:4739:TCP": "[fd00::9]:4739:tcp",
		"Flows.Example.:02055:udp": "flows.example:2055:udp",
		"192.0.2.9:4739":           "", "192.0.2.9:4739:tls": "", "fd00::9:4739:udp": "", ":4739:udp": "", "udp": "",
		"host:0:udp": "", "host:65536:udp": "", "0.0.0.0:1:udp": "", "192.0.2.999:1:udp": "", "a b:1:udp": "",
	} {
		got, err := parseFlowCollector(text)
		if (err != nil) != (want == "") || err == nil && got.String() != want {
			t.Errorf("%s: got %s and %v, want %q", text, got, err, want)
		}
	}
}

func TestFlowCollectorsSurviveBeingShared(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(parts ...string) string { return parts[random.IntN(len(parts))] }
	for range 2000 {
		text := pick("[", "", "") + pick("a.b", "::1", "10.0.0.1", "::ffff:10.0.0.1", "fe80::1%eth0", "") +
			pick("]", "", "") + pick(":", ":", "") + pick("1", "+2", "x", "") + pick(":", ":", "") + pick("udp", "TCP", "")
		if first, err := parseFlowCollector(text); err == nil {
			if again, err := parseFlowCollector(first.String()); err != nil || again != first {
				t.Fatalf("%q became %s, and then %s: %v", text, first, again, err)
			}
		}
	}
}

func TestFlowOptions(t *testing.T) {
	flows := func(arguments string) config.FlowOptions {
		return scenario{role: Server, args: words(arguments)}.mustRun(t).cfg.Control.Features.Flows
	}
	if got := flows("--debug"); got != (config.FlowOptions{}) {
		t.Errorf("without the flags: %+v", got)
	}
	want := config.FlowOptions{
		Enabled: true, Collector: config.FlowCollector{Address: "a:1", Protocol: "udp"},
		PollInterval: 5 * time.Second, ActiveTimeout: time.Minute, IdleTimeout: 3 * time.Second,
	}
	if got := flows("--flow-collector a:1:udp --flow-idle-timeout 3s"); got != want {
		t.Errorf("with a collector: %+v", got)
	}
	for arguments, want := range map[string]string{
		"--flow-poll-interval 2s":          "no effect without flows",
		"--flows --flow-poll-interval 6m":  "at most 5m",
		"--flows --flow-poll-interval 1ms": "at least 1s",
		"--flows --flow-idle-timeout 2s":   "no effect without flow-collector",
		"--flows --flow-active-timeout 2s": "no effect without flow-collector",
	} {
		if got := (scenario{role: Server, args: words(arguments)}).run(t).err; !strings.Contains(got, want) {
			t.Errorf("%s: got %q", arguments, got)
		}
	}
}
