// Package firewall writes knarr's own packet-filter rules.
package firewall

import (
	"bytes"
	"context"
	"fmt"
	"net/netip"
	"os/exec"
	"strings"

	"knarr/internal/host"
)

const (
	masqueradeTable = "inet knarr-masquerade"
	masqueradeChain = "KNARR-MASQUERADE"
)

// Masquerade makes pods' traffic that leaves the cluster's ranges come from the
// node's address. Each call replaces the rules in one step.
func Masquerade(ctx context.Context, filter host.PacketFilter, clusterRanges []netip.Prefix) error {
	if filter == host.NFTables {
		return run(ctx, nftMasquerade(clusterRanges), "nft", "-f", "-")
	}
	for _, pods := range clusterRanges {
		if err := iptablesMasquerade(ctx, pods); err != nil {
			return err
		}
	}
	return nil
}

func multicast(pods netip.Prefix) string {
	if pods.Addr().Is4() {
		return "224.0.0.0/4"
	}
	return "ff00::/8"
}

func nftMasquerade(clusterRanges []netip.Prefix) string {
	var script strings.Builder
	fmt.Fprintf(&script, "add table %[1]s\ndelete table %[1]s\nadd table %[1]s\n", masqueradeTable)
	fmt.Fprintf(&script, "add chain %s postrouting { type nat hook postrouting priority srcnat; }\n", masqueradeTable)
	for _, pods := range clusterRanges {
		family := "ip"
		if pods.Addr().Is6() {
			family = "ip6"
		}
		fmt.Fprintf(&script, "add rule %s postrouting %s saddr %s %[2]s daddr != { %[3]s, %s } masquerade fully-random\n",
			masqueradeTable, family, pods, multicast(pods))
	}
	return script.String()
}

func iptablesMasquerade(ctx context.Context, pods netip.Prefix) error {
	program := "iptables"
	if pods.Addr().Is6() {
		program = "ip6tables"
	}
	rules := fmt.Sprintf("*nat\n:%[1]s - [0:0]\n-A %[1]s -d %[2]s -j RETURN\n-A %[1]s -d %[3]s -j RETURN\n"+
		"-A %[1]s -s %[2]s -j MASQUERADE --random-fully\n", masqueradeChain, pods, multicast(pods))
	if run(ctx, "", program, "-w", "-t", "nat", "-C", "POSTROUTING", "-j", masqueradeChain) != nil {
		rules += "-A POSTROUTING -j " + masqueradeChain + "\n"
	}
	return run(ctx, rules+"COMMIT\n", program+"-restore", "-w", "--noflush")
}

func run(ctx context.Context, input, program string, arguments ...string) error {
	cmd := exec.CommandContext(ctx, program, arguments...)
	cmd.Stdin = strings.NewReader(input)
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", program, err, bytes.TrimSpace(output))
	}
	return nil
}
