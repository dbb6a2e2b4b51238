package config

import (
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

// Validate checks the rules that span fields, after SetDefaults. control is
// nil on an agent. Each broken rule is reported with the names of the options
// that it involves, so that the caller can say where they were set.
func Validate(control *Control, node *Node, report func(message string, options ...string)) {
	v := validator{report}
	nodeIPs := node.AgentConfig.NodeIPs
	v.onePerFamily("node-ip", nodeIPs)
	v.modes(control, node)
	v.multicastInterfaces(node)
	if control == nil {
		v.joining(node)
		return
	}
	v.datastore(control)
	// These come first, as the other rules pair entries up by family.
	valid := []bool{
		v.onePerFamily("cluster-cidr", firstAddresses(control.ClusterIPRanges)),
		v.onePerFamily("service-cidr", firstAddresses(control.ServiceIPRanges)),
	}
	if slices.Contains(valid, false) {
		return
	}
	v.ranges(control)
	v.flannel(control, node)
	v.flows(control, node)
	v.multicast(control, node)
	v.secondaryNetworks(control, node)
	v.nodePortLocal(control, node)
	v.addons(control)
	v.serviceLBAddresses(control)
	v.podRangeSizes(control)
	if v.onePerFamily("cluster-dns", control.ClusterDNSs) && !control.NoCoreDNS {
		v.dns(control)
	}
	v.hostAddresses(control, "node-ip", nodeIPs)
	v.virtualIP(control, &node.AgentConfig)
	if control.AdvertiseIP.IsValid() {
		v.hostAddresses(control, "advertise-address", []netip.Addr{control.AdvertiseIP})
	}
}

type validator struct {
	report func(message string, options ...string)
}

func (v validator) joining(node *Node) {
	if node.ServerAddress == "" {
		v.report("an agent needs a server to join: set --server or KNARR_URL to https://HOST:6443", "server")
	}
	if node.Token == "" {
		v.report("an agent needs the token in server/token of the server's data directory: "+
			"set --token, --token-file or KNARR_TOKEN",
			"token", "token-file")
	}
}

func (v validator) onePerFamily(option string, addrs []netip.Addr) bool {
	all := families(addrs)
	slices.Sort(all)
	if len(slices.Compact(all)) < len(addrs) {
		v.report(option+" takes at most one IPv4 and one IPv6 entry; those in files and flags add up", option)
		return false
	}
	return true
}

func (v validator) ranges(c *Control) {
	podFamilies := families(firstAddresses(c.ClusterIPRanges))
	serviceFamilies := families(firstAddresses(c.ServiceIPRanges))
	if !slices.Equal(podFamilies, serviceFamilies) {
		v.report(fmt.Sprintf("cluster-cidr is %s but service-cidr is %s: "+
			"give both the same IP families in the same order",
			strings.Join(podFamilies, ","), strings.Join(serviceFamilies, ",")), "cluster-cidr", "service-cidr")
	}
	for _, services := range c.ServiceIPRanges {
		for _, pods := range c.ClusterIPRanges {
			if pods.Overlaps(services) {
				v.report(fmt.Sprintf("cluster-cidr %s overlaps service-cidr %s", pods, services),
					"cluster-cidr", "service-cidr")
			}
		}
		// The default DNS address is the tenth.
		if longest := services.Addr().BitLen() - 4; services.Bits() > longest {
			v.report(fmt.Sprintf("service-cidr %s is too small: use a /%d or larger", services, longest), "service-cidr")
		}
	}
}

func (v validator) podRangeSizes(c *Control) {
	// The controller-manager's limit on the number of IPv6 node ranges.
	const maxIPv6Split = 16
	for _, pods := range c.ClusterIPRanges {
		switch perNode := nodeMaskSize(pods.Addr(), c.ExtraControllerArgs); {
		case pods.Bits() > perNode:
			v.report(fmt.Sprintf("cluster-cidr %s is too small: each node takes a /%d of it", pods, perNode),
				"cluster-cidr")
		case pods.Addr().Is6() && perNode-pods.Bits() > maxIPv6Split:
			v.report(fmt.Sprintf("cluster-cidr %s is too large to split into a /%d for each node: use a /%d or smaller",
				pods, perNode, perNode-maxIPv6Split), "cluster-cidr")
		}
	}
}

// nodeMaskSize is the prefix length of one node's share of a pod range.
func nodeMaskSize(addr netip.Addr, controllerArgs []string) int {
	const flag = "node-cidr-mask-size"
	size := 24
	if addr.Is6() {
		size = 64
	}
	for _, arg := range controllerArgs {
		name, value, _ := strings.Cut(arg, "=")
		name = strings.Trim(name, "-+ ")
		n, err := strconv.Atoi(value)
		if err == nil && (name == flag || name == flag+"-"+strings.ToLower(family(addr))) {
			size = n
		}
	}
	return size
}

// dns checks that the packaged DNS Service can have these addresses.
func (v validator) dns(c *Control) {
	for _, addr := range c.ClusterDNSs {
		i := slices.IndexFunc(c.ServiceIPRanges, func(services netip.Prefix) bool { return services.Contains(addr) })
		switch {
		case slices.Contains(c.defaultDNS(), addr):
			// The default is only wrong in a range that is too small, which has its own rule.
		case i < 0:
			v.report(fmt.Sprintf("cluster-dns %s is outside service-cidr %s", addr, joinRanges(c.ServiceIPRanges)),
				"cluster-dns", "service-cidr")
		case addr == c.APIServiceIP():
			v.report(fmt.Sprintf("cluster-dns %s is the address of the kubernetes Service", addr),
				"cluster-dns", "service-cidr")
		case addr == nthAddress(c.ServiceIPRanges[i], 0) || (addr.Is4() && !c.ServiceIPRanges[i].Contains(addr.Next())):
			v.report(fmt.Sprintf("cluster-dns %s is at an end of service-cidr %s, where no Service can be",
				addr, c.ServiceIPRanges[i]), "cluster-dns", "service-cidr")
		}
	}
}

func (v validator) hostAddresses(c *Control, option string, addrs []netip.Addr) {
	if primary := family(c.ServiceIPRange.Addr()); len(addrs) > 0 && family(addrs[0]) != primary {
		v.report(fmt.Sprintf("%s starts with %s, but the cluster's first IP family is %s", option, addrs[0], primary),
			option, "service-cidr")
	}
	for _, addr := range addrs {
		v.outside(option, addr, "cluster-cidr", c.ClusterIPRanges)
		v.outside(option, addr, "service-cidr", c.ServiceIPRanges)
	}
}

func (v validator) outside(option string, addr netip.Addr, rangeOption string, ranges []netip.Prefix) {
	for _, prefix := range ranges {
		if prefix.Contains(addr) {
			v.report(fmt.Sprintf("%s %s is inside %s %s: choose a range that your hosts don't use",
				option, addr, rangeOption, prefix),
				option, rangeOption)
		}
	}
}

func family(addr netip.Addr) string {
	if addr.Is4() {
		return "IPv4"
	}
	return "IPv6"
}

func families(addrs []netip.Addr) []string { return mapSlice(addrs, family) }

func firstAddresses(ranges []netip.Prefix) []netip.Addr { return mapSlice(ranges, netip.Prefix.Addr) }

func joinRanges(ranges []netip.Prefix) string {
	return strings.Join(mapSlice(ranges, netip.Prefix.String), ",")
}

func mapSlice[From, To any](values []From, convert func(From) To) []To {
	converted := make([]To, len(values))
	for i, value := range values {
		converted[i] = convert(value)
	}
	return converted
}

func (v validator) addons(c *Control) {
	for _, addon := range c.Enables {
		if c.Disabled(addon) {
			v.report(addon+" is both enabled and disabled: remove one", "enable", "disable")
		}
		if c.DisableHelmController && addon == AddonTraefik {
			v.report(addon+" is a HelmChart, which needs the Helm controller: remove one",
				"enable", "disable-helm-controller")
		}
	}
}
