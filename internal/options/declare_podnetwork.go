package options

import "knarr/pkg/daemons/config"

func podNetworkOptions(t *target) table {
	shared := &t.Control.Flannel
	return table{
		{
			name: "flannel-backend", scope: serverOnly, clusterWide: true,
			usage: "Pod network; with none, install a CNI plugin yourself",
			value: one(enum([]string{
				config.FlannelBackendVXLAN, config.FlannelBackendHostGW, config.FlannelBackendWireguard,
				"wireguard-native", config.FlannelBackendIPSEC, config.FlannelBackendNone,
			}), &t.Control.FlannelBackend),
		},
		{
			name: "flannel-port", scope: serverOnly, clusterWide: true,
			defaultText: "8472 for vxlan, 51820 for wireguard",
			usage:       "UDP port of the tunnel",
			value:       one(port(), &shared.Port),
		},
		{
			name: "flannel-port-v6", scope: serverOnly, clusterWide: true, defaultText: "51821",
			usage: "UDP port of wireguard's IPv6 tunnel",
			value: one(port(), &shared.PortV6),
		},
		{
			name: "flannel-direct-routing", scope: serverOnly, clusterWide: true,
			usage: "With vxlan, route directly between nodes of one subnet",
			value: toggle(&shared.DirectRouting),
		},
		{
			name: "flannel-external-ip", scope: serverOnly, clusterWide: true,
			usage: "Have nodes reach each other at their external addresses",
			value: toggle(&shared.ExternalIP),
		},
		{
			name: "flannel-allow-from", scope: serverOnly, clusterWide: true, defaultText: "only the nodes",
			usage: "Also accept vxlan packets from this address or range, such as a NAT router's",
			value: list(sourceRange(), &shared.AllowFrom),
		},
		{
			name: "flannel-no-masq", scope: serverOnly, clusterWide: true,
			usage: "Keep pods' addresses on traffic that leaves the cluster",
			value: toggle(&shared.NoMasquerade),
		},
		{
			name: "flannel-masq-except", scope: serverOnly, clusterWide: true,
			usage: "Keep pods' addresses on traffic to this range",
			value: list(cidr(), &shared.MasqueradeExcept),
		},
		{
			name: "flannel-ipv6-masq", scope: serverOnly, clusterWide: true,
			usage: "Masquerade pods' IPv6 traffic too",
			value: toggle(&shared.IPv6Masquerade),
		},
		{
			name: "flannel-ipsec-auth", scope: serverOnly, clusterWide: true, defaultText: config.IPSecAuthKey,
			usage: "How nodes authenticate with the ipsec backend: by one shared key, or each by its certificate",
			value: one(enum([]string{config.IPSecAuthKey, config.IPSecAuthCertificate}), &shared.IPSecAuth),
		},
		{
			name: "flannel-iface", defaultText: "the node address's",
			usage: "Interface for the pod network, by name or by a range that holds its address",
			value: one(line("NAME|CIDR"), &t.Node.FlannelIface),
		},
		{
			name: "flannel-mtu", defaultText: "the interface's, less the backend's overhead",
			usage: "MTU of pods on this node",
			value: one(integer("BYTES", 576, 65535), &t.Node.FlannelMTU),
		},
		{
			name:  "flannel-no-checksum-offload",
			usage: "Turn off checksum offload on the vxlan device, for drivers that get it wrong",
			value: toggle(&t.Node.FlannelNoChecksumOffload),
		},
		{
			name: "flannel-conf", defaultText: "generated",
			usage: "Your own net-conf.json for flannel",
			value: one(path("FILE"), &t.Node.FlannelConf),
		},
		{
			name: "flannel-cni-conf", defaultText: "generated",
			usage: "Your own CNI configuration list",
			value: one(path("FILE"), &t.Node.FlannelCNIConf),
		},
		{
			name:  "strongswan-dir",
			usage: "Directory for the ipsec backend's strongSwan files",
			value: one(path("DIR"), &t.Node.AgentConfig.StrongSwanDir),
		},
	}
}
