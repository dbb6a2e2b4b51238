package config

func (v validator) nodePortLocal(c *Control, node *Node) {}
