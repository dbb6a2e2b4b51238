package launch

import (
	"context"
	"fmt"
	"os"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"knarr/internal/host"
	"knarr/internal/node/enroll"
	"knarr/internal/node/flannel"
	"knarr/internal/node/netpol"
	"knarr/internal/retry"
	"knarr/pkg/daemons/config"
)

// settleName is done once: a host that is renamed while running stays its node.
func settleName(node *config.Node) error {
	agent := &node.AgentConfig
	if agent.NodeName == "" {
		hostname, err := os.Hostname()
		if err != nil {
			return err
		}
		agent.NodeName = strings.ToLower(hostname)
	}
	if agent.WithNodeID {
		id, err := enroll.NodeID(node)
		if err != nil {
			return err
		}
		agent.NodeName += "-" + strings.ToLower(id)
	}
	if len(validation.IsDNS1123Subdomain(agent.NodeName)) > 0 {
		return fmt.Errorf("%q is not a valid node name (letters, digits, - and . only): set --node-name", agent.NodeName)
	}
	return nil
}

// settleNetwork finds the node's address in each of the cluster's IP families,
// and checks that the host can carry the pod network and enforce its policies.
func (l *launcher) settleNetwork(ctx context.Context) error {
	if err := checkNetwork(&l.spec.Node); err != nil {
		return err
	}
	agent := l.spec.Node.AgentConfig
	if agent.DisableCCM && len(agent.NodeExternalIPs) > 0 {
		l.log.Warn("the cloud controller is disabled, so --node-external-ip is not among the Node's addresses; only certificates and the pod network use it")
	}
	l.addressRule = host.AddressRule{PodRanges: agent.ClusterCIDRs, Given: agent.NodeIPs, Interface: l.spec.Node.FlannelIface}
	// At boot the network may still be coming up.
	err := retry.Until(ctx, l.log, "this host's address", func() (err error) {
		l.spec.Node.AgentConfig.NodeIPs, err = l.addressRule.Resolve()
		return err
	})
	if err != nil {
		return err
	}
	l.spec.Node.SetDefaults()
	if l.spec.Control.DisableAgent {
		return nil
	}
	if err := netpol.Check(ctx, &l.spec.Node.AgentConfig); err != nil {
		return err
	}
	return flannel.Check(ctx, l.log, &l.spec.Node, l.spec.Traits.PacketFilter)
}
