package flannel

import (
	"cmp"
	"errors"
	"net/netip"
	"strings"

	"knarr/internal/host"
	"knarr/pkg/daemons/config"
)

// plan is the pod network that the options and the user's files ask for.
type plan struct {
	node   *config.Node
	filter host.PacketFilter
	conf   netConf
	cni    cniTemplate
	// ranges are the cluster's pod ranges. Every list with an entry for each IP
	// family has their order.
	ranges   []netip.Prefix
	warnings []string
}

func newPlan(node *config.Node, filter host.PacketFilter) (*plan, error) {
	p := &plan{
		node: node, filter: filter, ranges: node.AgentConfig.ClusterCIDRs,
		conf: generatedConf(node, node.FlannelBackend),
	}
	var err error
	if node.FlannelConfOverride {
		p.conf, p.warnings, err = readNetConf(node)
		if err != nil {
			return nil, err
		}
	}
	p.cni, err = readCNITemplate(node)
	if err != nil {
		return nil, err
	}
	if p.is(ipsec) && p.conf.EnableIPv6 {
		return nil, errors.New("the ipsec backend carries only IPv4: use wireguard")
	}
	if node.Flannel.IPSecCertificates() && (!p.is(ipsec) || p.conf.Backend.PSK != "") {
		return nil, errors.New("the cluster has --flannel-ipsec-auth=certificate: " +
			"make the backend in --flannel-conf ipsec, with no PSK")
	}
	if p.is(ipsec) && !p.usesCertificates() && p.ipsecKey() == "" {
		return nil, errors.New("the cluster has no ipsec key: " +
			"start the servers with --flannel-backend=ipsec, or give PSK in --flannel-conf")
	}
	if node.FlannelNoChecksumOffload && !p.is(vxlan) {
		p.warnings = append(p.warnings, "--flannel-no-checksum-offload has no effect: the backend is not vxlan")
	}
	if node.Flannel.ExternalIP && len(node.AgentConfig.NodeExternalIPs) == 0 {
		p.warnings = append(p.warnings, "the cluster has --flannel-external-ip, "+
			"but this node has no --node-external-ip: others reach it at its own address")
	}
	return p, nil
}

func (p *plan) is(backend string) bool { return p.conf.Backend.Type == backend }

func (p *plan) usesCertificates() bool { return p.is(ipsec) && p.node.Flannel.IPSecCertificates() }

func (p *plan) ipsecKey() string {
	return cmp.Or(p.conf.Backend.PSK, strings.TrimSpace(p.node.AgentConfig.IPSECPSK))
}

// devices names the backend's devices.
func (p *plan) devices() []string {
	var names []string
	for _, pods := range p.ranges {
		if name := p.conf.device(pods); name != "" {
			names = append(names, name)
		}
	}
	return names
}

func (p *plan) masquerades(pods netip.Prefix) bool {
	return !p.node.Flannel.NoMasquerade && (pods.Addr().Is4() || p.node.Flannel.IPv6Masquerade)
}

func parseRange(text string) (netip.Prefix, error) {
	prefix, err := netip.ParsePrefix(strings.TrimSpace(text))
	return prefix.Masked(), err
}

// gateway is a node's own address in its pods' subnet.
func gateway(subnet netip.Prefix) netip.Addr { return subnet.Addr().Next() }

func isInside(inner, outer netip.Prefix) bool {
	return inner.IsValid() && inner.Bits() >= outer.Bits() && outer.Contains(inner.Addr())
}
