package config

// FlowOptions say whether nodes track their pods' connections, and where they send them.
type FlowOptions struct {
	Enabled bool `json:"enabled,omitempty"`
}

func (f *FlowOptions) setDefaults() {}

func (v validator) flows(c *Control, node *Node) {}
