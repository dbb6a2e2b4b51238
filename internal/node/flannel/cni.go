package flannel

import (
	"path/filepath"

	"github.com/flannel-io/flannel/pkg/backend"

	"knarr/internal/datadir"
	"knarr/internal/host"
	"knarr/pkg/daemons/config"
)

type confList struct {
	Name       string   `json:"name"`
	CNIVersion string   `json:"cniVersion"`
	Plugins    []plugin `json:"plugins"`
}

type plugin struct {
	Type             string          `json:"type"`
	Bridge           string          `json:"bridge,omitempty"`
	IsDefaultGateway bool            `json:"isDefaultGateway,omitempty"`
	ForceAddress     bool            `json:"forceAddress,omitempty"`
	HairpinMode      bool            `json:"hairpinMode,omitempty"`
	MTU              int             `json:"mtu,omitempty"`
	IPAM             *ipam           `json:"ipam,omitempty"`
	Backend          string          `json:"backend,omitempty"`
	Capabilities     map[string]bool `json:"capabilities,omitempty"`
}

type ipam struct {
	Type    string      `json:"type"`
	DataDir string      `json:"dataDir"`
	Ranges  [][]ipRange `json:"ranges"`
}

type ipRange struct {
	Subnet string `json:"subnet"`
}

func writeCNIConf(node *config.Node, network backend.Network, filter host.PacketFilter) error {
	// Under /run, the addresses of pods that a reboot ended are free again.
	addresses := &ipam{Type: "host-local", DataDir: filepath.Join(datadir.RunDir, "cni")}
	for _, pods := range node.AgentConfig.ClusterCIDRs {
		own := network.Lease().Subnet.String()
		if pods.Addr().Is6() {
			own = network.Lease().IPv6Subnet.String()
		}
		addresses.Ranges = append(addresses.Ranges, []ipRange{{Subnet: own}})
	}
	return writeJSON(filepath.Join(node.AgentConfig.CNIConfDir, "10-flannel.conflist"), confList{
		Name: "cbr0", CNIVersion: "1.0.0",
		Plugins: []plugin{
			{Type: "bridge", Bridge: "cni0", IsDefaultGateway: true, ForceAddress: true, HairpinMode: true, MTU: network.MTU(), IPAM: addresses},
			{Type: "portmap", Backend: string(filter), Capabilities: map[string]bool{"portMappings": true}},
			{Type: "bandwidth", Capabilities: map[string]bool{"bandwidth": true}},
		},
	})
}
