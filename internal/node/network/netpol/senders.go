package netpol

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"knarr/internal/base/args"
	"knarr/internal/node/network/localpods"
)

// renderSenders ties each pod's addresses to its port of the bridge, since
// policies go by address. Not every kernel can tell a rule which bridge a frame
// is on. A port that is not known may therefore be another bridge's, and is kept
// only from the known pods and their addresses.
func renderSenders(ports []localpods.Port) string {
	if len(ports) == 0 {
		return ""
	}
	slices.SortFunc(ports, func(a, b localpods.Port) int { return strings.Compare(a.Device, b.Device) })
	ports = slices.CompactFunc(ports, func(a, b localpods.Port) bool { return a.Device == b.Device })
	s := &script{names: map[string]string{}}
	var devices, jumps, macs []string
	var taken []netip.Addr
	for _, port := range ports {
		devices = append(devices, `"`+port.Device+`"`)
		jumps = append(jumps, fmt.Sprintf("%q : goto %s", port.Device, s.chain("port", portRules(port))))
		macs, taken = append(macs, port.MAC.String()), slices.Concat(taken, port.Addresses, port.Gateways)
	}
	rules := []string{
		"iifname vmap { " + strings.Join(jumps, ", ") + " }",
		"ether saddr " + s.set("ether_addr", macs) + " drop",
	}
	if v4 := inFamily(taken, ipv4); len(v4) > 0 {
		set := s.set(ipv4.addressType(), args.Strings(v4))
		rules = append(rules, "ip saddr "+set+" drop", "arp saddr ip "+set+" drop")
	}
	if v6 := inFamily(taken, ipv6); len(v6) > 0 {
		rules = append(rules, "ip6 saddr "+s.set(ipv6.addressType(), args.Strings(v6))+" drop")
		for _, address := range v6 {
			rules = append(rules, advertises(address)+" drop")
		}
	}
	senders, known := s.chain("senders", rules), s.set("ifname", devices)
	// A new pod announces its address at once, which corrects neighbours that knew an earlier holder.
	unknownPorts := s.chain("strangers", []string{
		"ether type arp accept", "ether type ip6 icmpv6 type nd-neighbor-advert accept", "drop",
	})
	// Twice, for the reason given at renderer.finish. Both come before br_netfilter translates anything.
	for i, priority := range []string{"filter - 2", "filter - 1"} {
		fmt.Fprintf(s, "chain prerouting-%d {\ntype filter hook prerouting priority %s\ngoto %s\n}\n",
			i+1, priority, senders)
		fmt.Fprintf(s, "chain forward-%d {\ntype filter hook forward priority %s\n"+
			"oifname %s iifname != %[3]s goto %s\n}\n", i+1, priority, known, unknownPorts)
	}
	return s.String()
}

// portRules pass only IP and ARP. A frame with a VLAN tag would cross the bridge unseen by the policies.
func portRules(port localpods.Port) []string {
	rules := []string{fmt.Sprintf("ether saddr != %s drop", port.MAC), "ether type != { ip, ip6, arp } drop"}
	for _, address := range inFamily(port.Addresses, ipv4) {
		rules = append(rules, fmt.Sprintf("ip saddr %s accept", address),
			fmt.Sprintf("arp saddr ether %s arp saddr ip %s accept", port.MAC, address))
	}
	own := inFamily(port.Addresses, ipv6)
	if len(own) == 0 {
		return append(rules, "drop")
	}
	rules = append(rules, fmt.Sprintf("ip6 saddr != { ::, fe80::/10, %s } drop", args.List(own)))
	for _, address := range own {
		rules = append(rules, advertises(address)+" accept")
	}
	return append(rules,
		// The target begins as fe80::/16 does.
		"icmpv6 type nd-neighbor-advert @th,64,16 != 0xfe80 drop",
		"icmpv6 type { nd-router-advert, nd-redirect } drop",
		fmt.Sprintf("ip6 saddr { %s } accept", args.List(own)),
		linkLocalMulticast+" accept",
		"icmpv6 type { nd-neighbor-solicit, nd-neighbor-advert, "+routerAndGroupMessages+" } accept",
		"drop")
}

// advertises matches the target's bytes, for which only recent versions of nft have a name.
func advertises(target netip.Addr) string {
	return fmt.Sprintf("icmpv6 type nd-neighbor-advert @th,64,128 0x%x", target.AsSlice())
}

func inFamily(addresses []netip.Addr, f family) []netip.Addr {
	kept := slices.DeleteFunc(slices.Clone(addresses), func(address netip.Addr) bool { return familyOf(address) != f })
	slices.SortFunc(kept, netip.Addr.Compare)
	return slices.Compact(kept)
}
