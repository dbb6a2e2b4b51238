package flannel

import (
	"errors"
	"net/netip"
	"path/filepath"

	"github.com/flannel-io/flannel/pkg/lease"
	"github.com/flannel-io/flannel/pkg/subnet"
	corev1 "k8s.io/api/core/v1"

	"knarr/internal/base/atomicfile"
	"knarr/internal/node/network/firewall"
)

func (p *plan) writeFiles(subnets []netip.Prefix, up uplink) error {
	conf, err := p.flannelConfig(up)
	if err != nil {
		return err
	}
	var own lease.Lease
	for _, pods := range subnets {
		setSubnet(&own, pods)
	}
	list := p.cni.expand(p.ranges, subnets, up.podMTU, p.filter)
	list.setSecondary(p.node.Features.SecondaryNetworks)
	return errors.Join(
		subnet.WriteSubnetFile(subnetFile, conf, !p.node.Flannel.NoMasquerade, own.Subnet, own.IPv6Subnet, up.podMTU),
		writeJSON(p.confListPath(), list))
}

func (p *plan) confListPath() string {
	return filepath.Join(p.node.AgentConfig.CNIConfDir, ConfListName)
}

// amendConfList is for the list of an earlier run, with which the kubelet starts pods until writeFiles replaces it.
// Those pods would lack their secondary networks, if that option has been switched on since.
func (p *plan) amendConfList() error {
	list, found := atomicfile.ReadJSON[confList](p.confListPath())
	if !found || !list.setSecondary(p.node.Features.SecondaryNetworks) {
		return nil
	}
	return writeJSON(p.confListPath(), list)
}

func (p *plan) rules(subnets []netip.Prefix, up uplink, others []*corev1.Node) []firewall.Family {
	var families []firewall.Family
	for i, pods := range p.ranges {
		family := firewall.Family{
			Cluster: pods, Local: subnets[i], Masquerade: p.masquerades(pods),
			Except: p.node.Flannel.MasqueradeExcept, IPSec: p.is(ipsec),
		}
		if !p.is(hostGW) {
			family.Nodes = hostAddresses(others, pods)
		}
		if p.is(vxlan) {
			family.Tunnel = firewall.Tunnel{
				Port: p.conf.Backend.Port, VNI: p.conf.Backend.VNI, Peers: family.Nodes,
				Allowed: p.node.Flannel.AllowFrom,
			}
			if p.node.AgentConfig.Rootless {
				// rootlesskit relays the host's port from the node's own address.
				family.Tunnel.Peers = []netip.Addr{up.local[i]}
			}
		}
		if p.is(wireguard) {
			family.EncryptedBy = p.conf.device(pods)
		}
		families = append(families, family)
	}
	return families
}
