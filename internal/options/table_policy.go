package options

func policyOptions(t *target) table {
	return table{
		{
			name: "disable-network-policy", scope: serverOnly, clusterWide: true,
			usage: "Do not enforce NetworkPolicy",
			value: toggle(&t.Control.DisableNPC),
		},
		{
			name:  "network-policy-audit-log",
			usage: "File in which this node records what policies deny",
			value: one(path("FILE"), &t.Node.AgentConfig.NetworkPolicyAuditLog),
		},
	}
}
