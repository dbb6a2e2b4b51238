package firewall

import (
	"bytes"
	"context"
	"fmt"
	"os/exec"
	"slices"
	"strings"
)

// chain is one of knarr's iptables chains, and the built-in one that leads to it.
type chain struct{ table, name, parent string }

func masqueradeChain() chain { return chain{"nat", "KNARR-MASQUERADE", "POSTROUTING"} }
func forwardChain() chain    { return chain{"filter", "KNARR-FORWARD", "FORWARD"} }

func (f Family) iptables() string { return f.pick("iptables", "ip6tables") }

func (r natRule) iptables() string {
	return r.render("-s %s ", "! -s %s ", "-d %s ", "-j MASQUERADE --random-fully", "-j RETURN")
}

// ensure gives the chain these rules, spelt as iptables lists them, in one step.
func (c chain) ensure(ctx context.Context, program string, rules []string) error {
	wanted := "-N " + c.name + "\n"
	for _, rule := range rules {
		wanted += "-A " + c.name + " " + rule + "\n"
	}
	present, _ := run(ctx, "", program, "-w", "-t", c.table, "-S", c.name)
	_, unlinked := run(ctx, "", program, "-w", "-t", c.table, "-C", c.parent, "-j", c.name)
	if present == wanted && unlinked == nil {
		return nil
	}
	_, content, _ := strings.Cut(wanted, "\n")
	if unlinked != nil {
		content += "-A " + c.parent + " -j " + c.name + "\n"
	}
	return iptablesRestore(ctx, program, c.table, ":"+c.name+" - [0:0]\n"+content)
}

func (c chain) remove(ctx context.Context, program string) error {
	if _, absent := run(ctx, "", program, "-w", "-t", c.table, "-S", c.name); absent != nil {
		return nil //nolint:nilerr // there is no such chain, or no iptables
	}
	// This fails if a reload has dropped the jump already.
	_, _ = run(ctx, "", program, "-w", "-t", c.table, "-D", c.parent, "-j", c.name)
	return iptablesRestore(ctx, program, c.table, fmt.Sprintf(":%[1]s - [0:0]\n-X %[1]s\n", c.name))
}

// iptablesRestore applies the lines to a table in one step, and leaves its other chains alone.
func iptablesRestore(ctx context.Context, program, table, lines string) error {
	_, err := run(ctx, "*"+table+"\n"+lines+"COMMIT\n", program+"-restore", "-w", "--noflush")
	return err
}

func (f Family) ensureMasqueradeChain(ctx context.Context) error {
	var rules []string
	for _, rule := range f.natRules() {
		rules = append(rules, rule.iptables())
	}
	return masqueradeChain().ensure(ctx, f.iptables(), rules)
}

// ensureForwarding lets pods through a FORWARD chain that drops by default, as
// under Docker and ufw. An accept in another table cannot overrule that.
func (f Family) ensureForwarding(ctx context.Context) error {
	listing, _ := run(ctx, "", f.iptables(), "-w", "-S", "FORWARD")
	if !slices.Contains(strings.Split(listing, "\n"), "-P FORWARD DROP") {
		return nil
	}
	return forwardChain().ensure(ctx, f.iptables(), []string{
		fmt.Sprintf("-s %s -j ACCEPT", f.Cluster), fmt.Sprintf("-d %s -j ACCEPT", f.Cluster),
	})
}

func run(ctx context.Context, input, program string, arguments ...string) (string, error) {
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, program, arguments...)
	cmd.Stdin, cmd.Stderr = strings.NewReader(input), &stderr
	output, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w: %.1000s", program, err, bytes.TrimSpace(stderr.Bytes()))
	}
	return string(output), nil
}
