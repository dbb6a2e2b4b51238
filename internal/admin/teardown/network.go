package teardown

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os/exec"
	"regexp"
	"slices"
	"strings"

	"github.com/vishvananda/netlink"

	"knarr/internal/host"
	"knarr/internal/node/network/conntrack"
	"knarr/internal/node/network/egress/datapath"
	"knarr/internal/node/network/flannel"
	"knarr/internal/node/network/multicast"
	"knarr/internal/node/network/resolver"
)

func runQuietly(ctx context.Context, program string, arguments ...string) error {
	if output, err := exec.CommandContext(ctx, program, arguments...).CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %.500s", err, output)
	}
	return nil
}

func output(ctx context.Context, program string, arguments ...string) string {
	// A program that is missing has made no rules.
	text, _ := exec.CommandContext(ctx, program, arguments...).Output()
	return string(text)
}

func (t *Teardown) removeNetwork(ctx context.Context, pods podTraces) {
	node := t.Config.Node
	t.Settings.ApplyTo(&node)
	tables := []string{
		"inet knarr-policy", "bridge knarr-policy", "inet knarr-pods", "inet knarr-node-ports", "inet knarr-balancers",
		"inet knarr-pools", "inet knarr-egress", "inet knarr-node-port-local", "ip knarr-multicast",
		"ip kube-proxy", "ip6 kube-proxy",
	}
	chains := `KUBE-\S+|KNARR-\S+`
	if !pods.othersUseCNI {
		tables, chains = append(tables, "ip cni_hostport", "ip6 cni_hostport"), chains+`|CNI-(HOSTPORT|DN)-\S+`
	}
	// Without its rules, the tunnel would let other nodes' packets out.
	if datapath.HasRoutes() {
		t.step("remove", "the tunnel of egress addresses and its routes", datapath.RemoveRoutes)
	}
	if multicast.HasDevices() {
		t.step("remove", "the tunnel of multicast and its port on the pod bridge", multicast.RemoveDevices)
	}
	t.removeRules(ctx, "", tables, chains)
	if flannel.IsSetUp() {
		t.step("remove", "the pod network: "+strings.Join(flannel.Devices(), ", ")+" and its routes", func() error {
			return flannel.TakeDown(ctx, &node)
		})
	}
	if accounting := conntrack.HostAccounting(); accounting.IsOn() {
		t.step("restore", "the sysctls that count connections' bytes", accounting.Restore)
	}
	routes, _ := netlink.RouteList(nil, netlink.FAMILY_ALL)
	for _, route := range routes {
		to := host.Prefix(route.Dst)
		if route.Priority == math.MaxInt16 && slices.Contains(node.AgentConfig.ServiceCIDRs, to) {
			t.step("remove", "the route to "+to.String(), func() error { return netlink.RouteDel(&route) })
		}
	}
	addresses, _ := netlink.AddrList(nil, netlink.FAMILY_ALL)
	for _, addr := range addresses {
		if resolver.IsRelay(host.Addr(addr.IP)) || host.IsFloating(addr) {
			t.step("remove", "the address "+addr.IP.String(), func() error { return netlink.AddrDel(nil, &addr) })
		}
	}
}

// RemoveRulesUnknownTo readies the host for an earlier version. It would never update these
// rules, so they would cut new pods off, and send connections to pods that have gone.
func (t *Teardown) RemoveRulesUnknownTo(ctx context.Context, earlier string) error {
	if earlier == "v1.37.2+knarr1" {
		t.removeRules(ctx, "", []string{"bridge knarr-policy", "inet knarr-balancers"}, `KNARR-BALANCERS-\S+`)
	}
	return errors.Join(t.errs...)
}

// removeRules deletes nftables tables, and the iptables chains that match. iptablesDir is "" for the PATH.
func (t *Teardown) removeRules(ctx context.Context, iptablesDir string, tables []string, chains string) {
	present := strings.Split(output(ctx, "nft", "list", "tables"), "\n")
	for _, table := range tables {
		if slices.Contains(present, "table "+table) {
			t.step("remove", "the nftables table "+table, func() error {
				return runQuietly(ctx, "nft", "delete table "+table)
			})
		}
	}
	for program, family := range map[string]string{"iptables": "ip", "ip6tables": "ip6"} {
		t.removeChains(ctx, iptablesDir+program, family, regexp.MustCompile(`(^:|^-A |-[jg] )(`+chains+`)`))
	}
}

// removeChains deletes the matching chains and the jumps to them, in one step a table.
func (t *Teardown) removeChains(ctx context.Context, program, family string, ours *regexp.Regexp) {
	for section := range strings.SplitSeq("\n"+output(ctx, program+"-save"), "\n*") {
		table, body, _ := strings.Cut(section, "\n")
		var names []string
		var flushes, jumps, deletions string
		for line := range strings.Lines(body) {
			switch match := ours.FindStringSubmatch(line); {
			case match == nil || match[1] == "-A ":
			case match[1] == ":":
				names = append(names, match[2])
				flushes, deletions = flushes+":"+match[2]+" - [0:0]\n", deletions+"-X "+match[2]+"\n"
			default:
				jumps += "-D" + strings.TrimPrefix(line, "-A")
			}
		}
		if len(names) == 0 {
			continue
		}
		what := fmt.Sprintf("from %s' %s table: %.200s", program, table, strings.Join(names, ", "))
		t.step("remove", what, func() error {
			restore := exec.CommandContext(ctx, program+"-restore", "-w", "--noflush")
			restore.Stdin = strings.NewReader("*" + table + "\n" + flushes + jumps + deletions + "COMMIT\n")
			if complaint, err := restore.CombinedOutput(); err != nil {
				return errors.Join(err, errors.New(string(complaint)))
			}
			return removeIdleTable(ctx, family+" "+table)
		})
	}
}

// removeIdleTable deletes a table that iptables has made and that now does nothing.
func removeIdleTable(ctx context.Context, table string) error {
	listing := output(ctx, "nft", "list table "+table)
	frame := regexp.MustCompile(`(?m)^\s*(table .*\{|chain [A-Z]+ \{|type .* policy accept;|\})$`)
	if listing == "" || strings.TrimSpace(frame.ReplaceAllString(listing, "")) != "" {
		return nil
	}
	return runQuietly(ctx, "nft", "delete table "+table)
}
