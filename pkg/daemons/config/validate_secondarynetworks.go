package config

func (v validator) secondaryNetworks(c *Control, node *Node) {
	const option = "secondary-networks"
	if !c.Features.SecondaryNetworks {
		return
	}
	if c.FlannelBackend == FlannelBackendNone {
		v.report(option+" adds to knarr's own pod network, and flannel-backend none leaves that out: "+
			"remove one, or install Multus with your CNI plugin", option, "flannel-backend")
	}
	v.exclude(option, true, "a rootless node cannot join pods to its host's networks",
		isSet{"rootless": node.AgentConfig.Rootless})
}
