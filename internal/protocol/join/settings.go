package join

import (
	"net/netip"
	"time"

	"knarr/internal/base/oci"
	"knarr/pkg/daemons/config"
)

// Settings are what every node of a cluster must agree on.
type Settings struct {
	ClusterCIDRs          []netip.Prefix         `json:"clusterCIDRs"`
	ServiceCIDRs          []netip.Prefix         `json:"serviceCIDRs"`
	ClusterDNS            []netip.Addr           `json:"clusterDNS"`
	ClusterDomain         string                 `json:"clusterDomain"`
	FlannelBackend        string                 `json:"flannelBackend"`
	Flannel               config.FlannelOptions  `json:"flannel"`
	Features              config.NetworkFeatures `json:"features,omitzero"`
	IPSECPSK              string                 `json:"ipsecPSK,omitempty"`
	DisableCCM            bool                   `json:"disableCloudController,omitempty"`
	DisableNPC            bool                   `json:"disableNetworkPolicy,omitempty"`
	DisableKubeProxy      bool                   `json:"disableKubeProxy,omitempty"`
	DisableServiceLB      bool                   `json:"disableServiceLB,omitempty"`
	LocalStoragePath      string                 `json:"localStoragePath,omitempty"`
	SystemDefaultRegistry string                 `json:"systemDefaultRegistry,omitempty"`
	EmbeddedRegistry      bool                   `json:"embeddedRegistry,omitempty"`
	CertificateLifetime   time.Duration          `json:"certificateLifetime,omitempty"`
	// ServerVersion is that of the server that answered, and no setting.
	ServerVersion string `json:"serverVersion,omitempty"`
}

// SettingsOf returns the settings that a server gives its nodes.
func SettingsOf(control *config.Control) Settings {
	return Settings{
		ClusterCIDRs:   control.ClusterIPRanges,
		ServiceCIDRs:   control.ServiceIPRanges,
		ClusterDNS:     control.ClusterDNSs,
		ClusterDomain:  control.ClusterDomain,
		FlannelBackend: control.FlannelBackend,
		Flannel:        control.Flannel,
		Features:       control.Features,
		IPSECPSK:       control.IPSECPSK,
		DisableCCM:     control.DisableCCM,
		DisableNPC:     control.DisableNPC,

		DisableKubeProxy:      control.DisableKubeProxy,
		DisableServiceLB:      control.Disabled(config.AddonServiceLB),
		CertificateLifetime:   control.CertificateLifetime,
		LocalStoragePath:      control.DefaultLocalStoragePath,
		SystemDefaultRegistry: control.SystemDefaultRegistry,
		EmbeddedRegistry:      control.EmbeddedRegistry,
	}
}

// ApplyTo completes a node's configuration.
func (s Settings) ApplyTo(node *config.Node) {
	agent := &node.AgentConfig
	agent.ClusterCIDRs = s.ClusterCIDRs
	agent.ServiceCIDRs = s.ServiceCIDRs
	agent.ClusterDNSs = s.ClusterDNS
	agent.ClusterDomain = s.ClusterDomain
	agent.IPSECPSK, agent.DisableCCM, agent.DisableNPC = s.IPSECPSK, s.DisableCCM, s.DisableNPC
	node.FlannelBackend, node.Flannel, node.Features = s.FlannelBackend, s.Flannel, s.Features
	node.LocalStoragePath, agent.DisableKubeProxy = s.LocalStoragePath, s.DisableKubeProxy
	node.EmbeddedRegistry = s.EmbeddedRegistry
	node.SetDefaults()
	agent.PauseImage = oci.InRegistry(s.SystemDefaultRegistry, agent.PauseImage)
}
