package netpol

import (
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"knarr/internal/base/args"
)

// deviceName passes only names that are safe between nft's quotes.
var deviceName = regexp.MustCompile(`^[-\w.]{1,15}$`)

// bridgePort is one pod's veth pair on the pod bridge.
type bridgePort struct {
	// device is the host's end, and mac the address of the pod's end.
	device    string
	mac       net.HardwareAddr
	addresses []netip.Addr
	gateways  []netip.Addr
	// broadcast is that of the pod's IPv4 subnet, if it has one.
	broadcast netip.Addr
}

// port reports false for a pod that is not on the pod bridge.
func (r cniRecord) port() (port bridgePort, found bool) {
	for _, ip := range r.Result.IPs {
		address := ip.Address.Addr()
		if !address.IsValid() || ip.Interface < 0 || ip.Interface >= len(r.Result.Interfaces) {
			continue
		}
		// The bridge plugin lists the bridge, the host's end and the pod's end, in this order.
		devices := r.Result.Interfaces[max(ip.Interface-2, 0) : ip.Interface+1]
		if len(devices) != 3 || devices[0].Name != podBridge || !deviceName.MatchString(devices[1].Name) {
			continue
		}
		mac, err := net.ParseMAC(devices[2].MAC)
		if err != nil || len(mac) != 6 {
			continue
		}
		port.device, port.mac, port.addresses = devices[1].Name, mac, append(port.addresses, address)
		if address.Is4() {
			port.broadcast = broadcastOf(ip.Address)
		}
		if ip.Gateway.IsValid() {
			port.gateways = append(port.gateways, ip.Gateway.WithZone(""))
		}
	}
	return port, port.device != ""
}

// renderSenders ties each pod's addresses to its port of the bridge, since
// policies go by address. Not every kernel can tell a rule which bridge a frame
// is on. A port that is not known may therefore be another bridge's, and is kept
// only from the known pods and their addresses.
func renderSenders(ports []bridgePort) string {
	if len(ports) == 0 {
		return ""
	}
	slices.SortFunc(ports, func(a, b bridgePort) int { return strings.Compare(a.device, b.device) })
	ports = slices.CompactFunc(ports, func(a, b bridgePort) bool { return a.device == b.device })
	s := &script{names: map[string]string{}}
	var devices, jumps, macs []string
	var taken []netip.Addr
	for _, port := range ports {
		devices = append(devices, `"`+port.device+`"`)
		jumps = append(jumps, fmt.Sprintf("%q : goto %s", port.device, s.chain("port", port.rules())))
		macs, taken = append(macs, port.mac.String()), slices.Concat(taken, port.addresses, port.gateways)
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

// rules pass only IP and ARP. A frame with a VLAN tag would cross the bridge unseen by the policies.
func (p bridgePort) rules() []string {
	rules := []string{fmt.Sprintf("ether saddr != %s drop", p.mac), "ether type != { ip, ip6, arp } drop"}
	for _, address := range inFamily(p.addresses, ipv4) {
		rules = append(rules, fmt.Sprintf("ip saddr %s accept", address),
			fmt.Sprintf("arp saddr ether %s arp saddr ip %s accept", p.mac, address))
	}
	own := inFamily(p.addresses, ipv6)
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
