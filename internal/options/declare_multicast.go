package options

func multicastOptions(t *target) table {
	return table{
		{
			name: "multicast", scope: serverOnly, clusterWide: true,
			usage: "Carry multicast between pods of all nodes, and to and from the nodes' LANs",
			value: toggle(&t.Control.Features.Multicast),
		},
		{
			name: "multicast-interfaces", defaultText: "the pod network's, unless that is encrypted",
			usage: "Interfaces through which pods exchange multicast with a LAN, or none",
			value: list(line("NAME"), &t.Node.MulticastInterfaces),
		},
	}
}
