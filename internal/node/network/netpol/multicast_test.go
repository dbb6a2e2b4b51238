package netpol

import (
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"knarr/internal/node/network/firewall"
	"knarr/internal/node/network/localpods"
)

func TestOnlyRelayingAddsItsRules(t *testing.T) {
	open := func(localpods.Port, direction) bool { return true }
	none := newMulticast(nil, open)
	one := newMulticast([]localpods.Port{{Device: "veth1", MAC: make(net.HardwareAddr, 6)}}, open)
	if rules := none.renderReceivers(false); rules != "" {
		t.Errorf("a node without pods has a table:\n%s", rules)
	}
	for _, part := range []string{firewall.MulticastPort, "hook output"} {
		if rules := one.renderReceivers(false); strings.Contains(rules, part) {
			t.Errorf("%q is in:\n%s", part, rules)
		}
		// Without pods, the rules guard the first one until it is known.
		for _, groups := range []multicast{none, one} {
			if rules := groups.renderReceivers(true); !strings.Contains(rules, part) {
				t.Errorf("%q is not in:\n%s", part, rules)
			}
		}
	}
}

func TestInheritedRulesHoldBackWhatIsRelayed(t *testing.T) {
	const older = "chain receivers {\ndrop\n}\n"
	dir, held, aware := t.TempDir(), renderRelayed("drop"), multicast{}.renderReceivers(true)
	if err := os.WriteFile(filepath.Join(dir, "nft"), []byte("#!/bin/sh\ncat >/dev/null\n"), 0o700); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", dir+":"+os.Getenv("PATH"))
	for name, c := range map[string]struct {
		relayed, policies, inherited bool
		saved, want                  string
	}{
		"just turned on":       {true, true, true, older, older + held},
		"no pods":              {true, true, false, "", held},
		"on before":            {true, true, true, aware, aware},
		"off":                  {false, true, true, older, older},
		"no policies":          {true, false, false, "", ""},
		"rules without a copy": {true, true, true, "", ""},
	} {
		e := &Enforcer{relayed: c.relayed, table: &table{inherited: c.policies}, senders: &table{
			kernel: &firewall.WatchedTable{}, savedRules: filepath.Join(dir, "saved"), rules: c.saved, inherited: c.inherited,
		}}
		if err := e.holdRelayed(t.Context()); err != nil || e.senders.rules != c.want {
			t.Errorf("%s: got %v and:\n%s", name, err, e.senders.rules)
		}
	}
}
