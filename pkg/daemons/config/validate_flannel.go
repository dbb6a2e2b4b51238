package config

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
)

// flannel refuses options that the backend has no use for. A net-conf.json of
// the user's may choose another backend, and is checked when it is read.
func (v validator) flannel(c *Control, node *Node) {
	backend, options := c.FlannelBackend, c.Flannel
	hasIPv6 := slices.ContainsFunc(c.ClusterIPRanges, func(pods netip.Prefix) bool { return pods.Addr().Is6() })
	if backend == FlannelBackendIPSEC && hasIPv6 {
		v.report("the ipsec backend carries only IPv4: use wireguard, or remove the IPv6 ranges",
			"flannel-backend", "cluster-cidr")
	}
	tunnels := []string{FlannelBackendVXLAN, FlannelBackendWireguard}
	all := append([]string{FlannelBackendHostGW, FlannelBackendIPSEC}, tunnels...)
	backendIsKnown := backend == FlannelBackendNone || !node.FlannelConfOverride
	for _, use := range []struct {
		option   string
		set      bool
		backends []string
	}{
		{"flannel-port", options.Port != 0, tunnels},
		{"flannel-port-v6", options.PortV6 != 0, []string{FlannelBackendWireguard}},
		{"flannel-direct-routing", options.DirectRouting, []string{FlannelBackendVXLAN}},
		{"flannel-allow-from", len(options.AllowFrom) > 0, []string{FlannelBackendVXLAN}},
		{"flannel-ipsec-auth", options.IPSecCertificates(), []string{FlannelBackendIPSEC}},
		{"flannel-no-masq", options.NoMasquerade, all},
		{"flannel-masq-except", len(options.MasqueradeExcept) > 0, all},
	} {
		if use.set && backendIsKnown && !slices.Contains(use.backends, backend) {
			v.report(fmt.Sprintf("%s does not apply to flannel-backend %s: remove it", use.option, backend),
				use.option, "flannel-backend")
		}
	}
	if options.NoMasquerade && len(options.MasqueradeExcept) > 0 {
		v.report("flannel-no-masq leaves nothing for flannel-masq-except to except: remove one",
			"flannel-masq-except", "flannel-no-masq")
	}
	if options.NoMasquerade && options.IPv6Masquerade {
		v.report("flannel-no-masq contradicts flannel-ipv6-masq: remove one", "flannel-ipv6-masq", "flannel-no-masq")
	}
	samePort := cmp.Or(options.Port, 51820) == cmp.Or(options.PortV6, 51821)
	if backend == FlannelBackendWireguard && hasIPv6 && len(c.ClusterIPRanges) > 1 && samePort {
		v.report("wireguard needs a port for each IP family: make flannel-port and flannel-port-v6 differ",
			"flannel-port", "flannel-port-v6")
	}
}
