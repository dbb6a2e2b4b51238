package config

func (v validator) multicast(c *Control, node *Node) {}
