package flannel

import (
	"cmp"

	"knarr/internal/host"
	"knarr/pkg/daemons/config"
)

// CheckSettings is the part of Check that needs nothing of the host but the user's files.
func CheckSettings(node config.Node) error {
	if node.NoFlannel {
		return nil
	}
	if node.FlannelBackend == ipsec {
		// A server makes the key when it starts.
		node.AgentConfig.IPSECPSK = cmp.Or(node.AgentConfig.IPSECPSK, "pending")
	}
	_, err := newPlan(&node, host.NFTables)
	return err
}
