package options

func secondaryNetworkOptions(t *target) table {
	return table{
		{
			name: "secondary-networks", scope: serverOnly, clusterWide: true,
			usage: "Let pods join a LAN or VLAN through a NetworkAttachmentDefinition",
			value: toggle(&t.Control.Features.SecondaryNetworks),
		},
	}
}
