package config

import "net/netip"

// FlannelOptions are the pod network's settings that all nodes share.
type FlannelOptions struct {
	// Port is the tunnel's UDP port, and PortV6 WireGuard's for IPv6. Zero means
	// the backend's usual one.
	Port   int `json:"port,omitempty"`
	PortV6 int `json:"portV6,omitempty"`
	// DirectRouting has vxlan skip the tunnel between nodes of one subnet.
	DirectRouting bool `json:"directRouting,omitempty"`
	// ExternalIP has nodes reach each other at their external addresses.
	ExternalIP bool `json:"externalIP,omitempty"`
	// AllowFrom may send to the vxlan port, besides the nodes' own addresses.
	AllowFrom []netip.Prefix `json:"allowFrom,omitempty"`
	// NoMasquerade keeps pods' addresses on all traffic that leaves the cluster,
	// and MasqueradeExcept on traffic to these ranges.
	NoMasquerade     bool           `json:"noMasquerade,omitempty"`
	MasqueradeExcept []netip.Prefix `json:"masqueradeExcept,omitempty"`
	// IPv6Masquerade extends masquerading to IPv6.
	IPv6Masquerade bool `json:"ipv6Masquerade,omitempty"`
	// IPSecAuth is how the ipsec backend's nodes prove who they are. Empty means the shared key.
	IPSecAuth string `json:"ipsecAuth,omitempty"`
}

// Values of FlannelOptions.IPSecAuth.
const (
	IPSecAuthKey         = "psk"
	IPSecAuthCertificate = "certificate"
)

// IPSecCertificates reports whether each node's certificate replaces the shared key.
func (o FlannelOptions) IPSecCertificates() bool { return o.IPSecAuth == IPSecAuthCertificate }

// HasIPSecKey reports whether nodes need the shared key. Otherwise they are not given it.
func (c *Control) HasIPSecKey() bool {
	return c.FlannelBackend == FlannelBackendIPSEC && !c.Flannel.IPSecCertificates()
}
