package options

func nodePortLocalOptions(t *target) table {
	return table{
		{
			name: "node-port-local-range", scope: serverOnly, clusterWide: true, defaultText: "none",
			usage: "Ports of which a node gives one to each pod behind an outside load balancer",
			value: one(portRange(), &t.Control.Features.NodePortLocalRange),
		},
	}
}
