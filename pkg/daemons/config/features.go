package config

// NetworkFeatures are the optional parts of the pod network. All nodes share them.
type NetworkFeatures struct {
	Flows FlowOptions `json:"flows,omitzero"`
	// Multicast carries multicast between nodes, and to and from their LANs.
	Multicast bool `json:"multicast,omitempty"`
	// SecondaryNetworks gives pods the further interfaces that they ask for.
	SecondaryNetworks bool `json:"secondaryNetworks,omitempty"`
	// NodePortLocalRange holds the ports that a node gives its pods, as FIRST-LAST. Empty means none.
	NodePortLocalRange string `json:"nodePortLocalRange,omitempty"`
}
