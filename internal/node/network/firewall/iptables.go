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
	_, err := run(ctx, fmt.Sprintf("*%s\n:%s - [0:0]\n%sCOMMIT\n", c.table, c.name, content), program+"-restore", "-w", "--noflush")
	return err
}

func (c chain) remove(ctx context.Context, program string) error {
	if _, absent := run(ctx, "", program, "-w", "-t", c.table, "-S", c.name); absent != nil {
		return nil //nolint:nilerr // there is no such chain, or no iptables
	}
	// This fails if a reload has dropped the jump already.
	_, _ = run(ctx, "", program, "-w", "-t", c.table, "-D", c.parent, "-j", c.name)
	_, err := run(ctx, fmt.Sprintf("*%s\n:%[2]s - [0:0]\n-X %[2]s\nCOMMIT\n", c.table, c.name), program+"-restore", "-w", "--noflush")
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
	var complaints bytes.Buffer
	cmd := exec.CommandContext(ctx, program, arguments...)
	cmd.Stdin, cmd.Stderr = strings.NewReader(input), &complaints
	output, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w: %.1000s", program, err, bytes.TrimSpace(complaints.Bytes()))
	}
	return string(output), nil
}
