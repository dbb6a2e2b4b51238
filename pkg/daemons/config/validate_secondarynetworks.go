package config

func (v validator) secondaryNetworks(c *Control, node *Node) {}
