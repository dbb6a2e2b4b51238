package firewall

import (
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"knarr/internal/base/wakeup"
)

// mockPrograms leaves only stand-ins on the PATH. Their iptables runs the script, and
// the function returns what their iptables-restore or nft was last given.
func mockPrograms(t *testing.T, iptables string) (input func() string) {
	t.Helper()
	dir := t.TempDir()
	t.Setenv("PATH", dir)
	record := `while IFS= read -r line; do printf '%s\n' "$line"; done >"${0%/*}/input"`
	for name, script := range map[string]string{"iptables": iptables, "iptables-restore": record, "nft": record} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte("#!/bin/sh\n"+script), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	return func() string {
		text, _ := os.ReadFile(dir + "/input")
		return string(text)
	}
}

func TestAChainIsWrittenOnlyIfItDiffers(t *testing.T) {
	const listing, header = `printf '%s\n' "-N OWN" "-A OWN -j DROP"`, "*nat\n:OWN - [0:0]\n-A OWN -j DROP\n"
	for _, c := range []struct{ name, iptables, want string }{
		{"in place", listing, ""},
		{"absent", "exit 1", header + "-A INPUT -j OWN\nCOMMIT\n"},
		{"flushed", `echo "-N OWN"`, header + "COMMIT\n"},
		{"without its jump", listing + `; test "$4" != -C`, header + "-A INPUT -j OWN\nCOMMIT\n"},
	} {
		input := mockPrograms(t, c.iptables)
		err := chain{"nat", "OWN", "INPUT"}.ensure(t.Context(), "iptables", []string{"-j DROP"})
		if err != nil || input() != c.want {
			t.Errorf("%s: got %q, %v", c.name, input(), err)
		}
	}
}

func TestScriptsOfChanges(t *testing.T) {
	ctx := t.Context()
	for _, c := range []struct {
		change func() error
		want   string
	}{
		{func() error { return replace(ctx, "inet a", "") }, "add table inet a\ndelete table inet a\n"},
		{
			func() error { return replace(ctx, "inet a", "rules") },
			"add table inet a\ndelete table inet a\ntable inet a {\nrules\n}\n",
		},
		{
			func() error { return nftHostPorts("ip6").restore(ctx, "listing\n") },
			"add table ip6 cni_hostport\ndelete table ip6 cni_hostport\nlisting\n",
		},
		{
			func() error { return iptablesHostPorts("iptables").restore(ctx, "-N A\n-A A -j B\n") },
			"*nat\n:A - [0:0]\n-A A -j B\nCOMMIT\n",
		},
		{
			func() error { return chain{"nat", "OWN", "INPUT"}.remove(ctx, "iptables") },
			"*nat\n:OWN - [0:0]\n-X OWN\nCOMMIT\n",
		},
	} {
		input := mockPrograms(t, "")
		if err := c.change(); err != nil || input() != c.want {
			t.Errorf("got %q and %v, want %q", input(), err, c.want)
		}
	}
}

func TestOnlyOthersChangesCountAsDamage(t *testing.T) {
	for _, c := range []struct {
		name string
		ours int
		// transactions has the table that each one changes.
		transactions []string
		damaged      bool
	}{
		{"ours", 1, []string{"own"}, false},
		{"another table", 0, []string{"other"}, false},
		{"another program's", 0, []string{"own"}, true},
		{"another program's, and then ours", 1, []string{"other", "own", "own"}, true},
	} {
		table := &WatchedTable{name: "inet own", damaged: wakeup.New(), expected: c.ours}
		for _, name := range c.transactions {
			table.handle(NFTEvent{Table: name, family: unix.NFPROTO_INET})
			table.handle(NFTEvent{endsTransaction: true})
		}
		if damaged := len(table.Damaged()) > 0; damaged != c.damaged {
			t.Errorf("%s: damaged is %t", c.name, damaged)
		}
	}
}
