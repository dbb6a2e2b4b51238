package netpol

import (
	"fmt"
	"net/netip"
	"strings"

	"knarr/internal/node/network/firewall"
	"knarr/internal/node/network/localpods"
)

const (
	podBridge = firewall.PodBridge
	// routerAndGroupMessages are the ICMPv6 types that any IPv6 host sends when its link comes up.
	routerAndGroupMessages = "nd-router-solicit, mld-listener-report, mld-listener-done, mld2-listener-report"
	// auditLimit applies to each pod and direction, so that one noisy pod does
	// not hide the others.
	auditLimit = "limit rate 10/second burst 20 packets"
)

// fields returns names in nft. own and peer are the header fields with the selected pod's address and with
// the other end's; port names the interface on the selected pod's side.
func (d direction) fields() (own, peer, port string) {
	if d == ingress {
		return "daddr", "saddr", "oifname"
	}
	return "saddr", "daddr", "iifname"
}

// renderer writes a table in which each direction has its own base chains, so
// that "accept" in one still leaves the packet to the other.
type renderer struct {
	script
	view   *view
	groups multicast
	audit  bool
}

func newRenderer(v *view, groups multicast, audit bool) *renderer {
	return &renderer{script: script{names: map[string]string{}}, view: v, groups: groups, audit: audit}
}

// renderHold lets the pods that run now do anything, and later ones nothing.
func renderHold(attached localpods.ByAddress, groups multicast) string {
	r := newRenderer(nil, groups, false)
	verdicts := map[netip.Addr]string{}
	for address := range attached {
		verdicts[address] = "accept"
	}
	r.entry(egress, attached.Addresses(), verdicts)
	r.entry(ingress, attached.Addresses(), verdicts)
	return r.finish()
}

func renderPolicies(v *view, groups multicast, audit bool) string {
	r := newRenderer(v, groups, audit)
	for _, d := range []direction{egress, ingress} {
		var addresses []netip.Addr
		verdicts, chains := map[netip.Addr]string{}, policyChains{}
		for _, p := range v.local {
			verdict := r.podVerdict(p, d, chains)
			for _, address := range p.addresses {
				addresses, verdicts[address] = append(addresses, address), verdict
			}
		}
		r.entry(d, addresses, verdicts)
	}
	return r.finish()
}

func (r *renderer) podVerdict(p *pod, d direction, chains policyChains) string {
	if len(p.isolatedBy[d]) == 0 {
		return "accept"
	}
	// A pod always reaches itself, which it may do through a Service.
	_, peer, _ := d.fields()
	var rules []string
	for _, address := range p.addresses {
		rules = append(rules, fmt.Sprintf("%s %s %s accept", familyOf(address), peer, address))
	}
	for _, policy := range p.isolatedBy[d] {
		if _, rendered := chains[policy]; !rendered {
			chains[policy] = r.policyChain(policy, d)
		}
		if chains[policy] != "" {
			rules = append(rules, "jump "+chains[policy]+comment("policy "+policy.Namespace+"/"+policy.Name))
		}
	}
	return "goto " + r.chain("pod-"+string(d), append(rules, r.deny(d, "", "pod "+p.id.String())...))
}

func (r *renderer) deny(d direction, match, why string) []string {
	drop := match + "drop" + comment(why)
	if !r.audit {
		return []string{drop}
	}
	log := fmt.Sprintf(`%s%s log prefix "%s" group %d snaplen %d`, match, auditLimit, d, auditGroup, auditedBytes)
	return []string{log, drop}
}

// entry writes the chain that sorts packets by pod. Whatever else is on the pod
// bridge is denied: a pod not known yet, and link-local or made-up addresses.
func (r *renderer) entry(d direction, addresses []netip.Addr, verdicts map[netip.Addr]string) {
	own, _, port := d.fields()
	rules := []string{
		"icmpv6 type { nd-neighbor-solicit, nd-neighbor-advert } ip6 hoplimit 255 accept",
		"icmpv6 type { " + routerAndGroupMessages + " } ip6 daddr ff02::/16 accept",
	}
	pods := elements{}
	for _, address := range addresses {
		pods.add(address, " : "+verdicts[address])
	}
	for _, f := range families() {
		if len(pods[f]) > 0 {
			rules = append(rules, fmt.Sprintf("%s %s vmap { %s }", f, own, strings.Join(pods[f], ", ")))
		}
	}
	rules = append(rules, r.groups.exemptions(d)...)
	rules = append(rules, r.deny(d, fmt.Sprintf("%s %q ", port, podBridge), "no known pod")...)
	fmt.Fprintf(r, "chain %s {\n%s\n}\n", d, strings.Join(rules, "\n"))
}

// finish attaches the chains. Forwarded packets are seen after a Service's
// address is translated and before masquerading. What the node itself sends,
// such as probes, passes none of these hooks.
//
// Each is attached twice. While a table is being replaced, a packet can pass
// the new chain just before it is filled and the old one just after it is
// emptied; that cannot happen to it at two priorities.
func (r *renderer) finish() string {
	for _, base := range []struct {
		hook string
		direction
	}{{"forward", egress}, {"forward", ingress}, {"input", egress}} {
		for i, priority := range []string{"filter - 2", "filter - 1"} {
			fmt.Fprintf(r, "chain %[1]s-%[2]s-%[3]d {\ntype filter hook %[1]s priority %[4]s\n"+
				"ct state established,related accept\ngoto %[2]s\n}\n",
				base.hook, base.direction, i+1, priority)
		}
	}
	return r.String()
}
