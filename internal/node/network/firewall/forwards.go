package firewall

import (
	"context"
	"fmt"
	"log/slog"
	"net/netip"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"knarr/internal/host"
)

func forwardsFromOutside() chain { return chain{"nat", "KNARR-BALANCERS-IN", "PREROUTING"} }
func forwardsFromHost() chain    { return chain{"nat", "KNARR-BALANCERS-OUT", "OUTPUT"} }

// Forward sends new connections for a port of this host elsewhere. All its addresses are of one IP family.
type Forward struct {
	// Protocol is tcp, udp or sctp.
	Protocol string
	Port     uint16
	// To, less Except, are the host's addresses that it applies to.
	To, Except []netip.Prefix
	// From are the clients that it applies to, besides the host's own programs.
	From []netip.Prefix
	// Masquerade are the clients whose address is hidden. If it is zero, none is, not even the host's.
	Masquerade netip.Prefix
	// Targets share the connections evenly. There is at least one.
	Targets []netip.AddrPort
}

// Forwards writes rules that come after those of kube-proxy and of pods' host ports.
type Forwards struct {
	log   *slog.Logger
	rules *ruleSet
	// cleared are the protocols whose connections end when their port leads elsewhere.
	cleared []uint8
	current []Forward
}

// NewForwards changes nothing until Set is called.
func NewForwards(log *slog.Logger, filter host.PacketFilter) *Forwards {
	chains := []chain{forwardsFromOutside(), forwardsFromHost()}
	rules := &ruleSet{log: log, filter: filter, name: "balancers", chains: chains}
	return &Forwards{log: log, rules: rules, cleared: []uint8{unix.IPPROTO_UDP}}
}

// NewPodPorts is NewForwards for ports that each belong to one pod. Their TCP connections end with
// the rule too, since another pod may get the address. earlier is what the last run had set.
func NewPodPorts(log *slog.Logger, filter host.PacketFilter, earlier []Forward) *Forwards {
	chains := []chain{{"nat", "KNARR-POD-PORTS-IN", "PREROUTING"}, {"nat", "KNARR-POD-PORTS-OUT", "OUTPUT"}}
	rules := &ruleSet{log: log, filter: filter, name: "node-port-local", chains: chains}
	return &Forwards{log: log, rules: rules, cleared: []uint8{unix.IPPROTO_UDP, unix.IPPROTO_TCP}, current: earlier}
}

// Set replaces the rules, also those of an earlier run, and repairs them until ctx
// ends. The Service ranges give the IP families. Of several Forwards for a port, the first that names an address decides.
func (f *Forwards) Set(ctx context.Context, services []netip.Prefix, forwards []Forward) error {
	if err := f.rules.set(ctx, renderForwards(f.rules.chains, services, forwards)); err != nil {
		return err
	}
	for _, protocol := range f.cleared {
		if err := forgetStaleFlows(protocol, f.current, forwards); err != nil {
			f.log.Warn("cannot clear the connections to ports that have changed: " + err.Error())
		}
	}
	f.current = forwards
	return nil
}

// forwardRule returns from the chain, unless it masquerades or has a target.
type forwardRule struct {
	from, to   netip.Prefix
	masquerade bool
	target     netip.AddrPort
	// oneIn is the number of targets that are left to choose from.
	oneIn int
}

func (f Forward) rules(fromHost bool) (rules []forwardRule) {
	from, masquerade := f.From, f.Masquerade
	if fromHost {
		from, masquerade = []netip.Prefix{{}}, netip.Prefix{}
	}
	if len(from) == 0 {
		return nil
	}
	for _, except := range f.Except {
		rules = append(rules, forwardRule{to: except})
	}
	for _, to := range f.To {
		if f.Masquerade.IsValid() {
			rules = append(rules, forwardRule{from: masquerade, to: to, masquerade: true})
		}
		for _, client := range from {
			for i, target := range f.Targets {
				rules = append(rules, forwardRule{from: client, to: to, target: target, oneIn: len(f.Targets) - i})
			}
		}
	}
	return rules
}

func renderForwards(chains []chain, services []netip.Prefix, forwards []Forward) (texts ruleTexts) {
	for _, own := range chains {
		var nft []string
		for _, one := range services {
			family := Family{Cluster: one}
			filled := filledChain{program: family.iptables(), chain: own}
			for _, f := range forwards {
				if f.Targets[0].Addr().Is4() != one.Addr().Is4() {
					continue
				}
				for _, rule := range f.rules(own.parent == "OUTPUT") {
					nft = append(nft, rule.nft(family, f))
					filled.rules = append(filled.rules, rule.iptables(f))
				}
			}
			texts.iptables = append(texts.iptables, filled)
		}
		hook := strings.ToLower(own.parent)
		if len(nft) > 0 {
			nft = slices.Insert(nft, 0, "fib daddr type != local return")
		}
		// This is dstnat + 10, which older versions of nft cannot spell for the output hook.
		texts.nft += nftChain("on-"+hook, "nat hook "+hook+" priority -90", nft)
	}
	return texts
}

func (r forwardRule) nft(family Family, f Forward) string {
	ip := family.nftFamily()
	text := fmt.Sprintf("%s daddr %s %s dport %d ", ip, r.to, f.Protocol, f.Port)
	if r.from.IsValid() {
		text += fmt.Sprintf("%s saddr %s ", ip, r.from)
	}
	if r.oneIn > 1 {
		text += fmt.Sprintf("numgen random mod %d == 0 ", r.oneIn)
	}
	switch {
	case r.masquerade:
		return text + fmt.Sprintf("meta mark set meta mark | %#x", masqueradeMark)
	case r.target.IsValid():
		return text + fmt.Sprintf("dnat %s to %s", ip, r.target)
	}
	return text + "return"
}

func (r forwardRule) iptables(f Forward) (text string) {
	if r.from.IsValid() {
		text = iptablesSource(r.from)
	}
	if r.to.Bits() > 0 {
		text += fmt.Sprintf("-d %s ", r.to)
	}
	text += fmt.Sprintf("-p %[1]s -m %[1]s --dport %d -m addrtype --dst-type LOCAL ", f.Protocol, f.Port)
	if r.oneIn > 1 {
		text += fmt.Sprintf("-m statistic --mode nth --every %d --packet 0 ", r.oneIn)
	}
	switch {
	case r.masquerade:
		return text + fmt.Sprintf("-j MARK --set-xmark %#[1]x/%#[1]x", masqueradeMark)
	case r.target.IsValid():
		return text + "-j DNAT --to-destination " + r.target.String()
	}
	return text + "-j RETURN"
}
