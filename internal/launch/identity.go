package launch

import (
	"context"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"knarr/internal/host"
	"knarr/internal/retry"
)

// identifyNode settles the node's name, and its address in each of the
// cluster's IP families.
func (l *launcher) identifyNode(ctx context.Context) error {
	agent := &l.spec.Node.AgentConfig
	if agent.NodeName == "" {
		hostname, err := os.Hostname()
		if err != nil {
			return err
		}
		agent.NodeName = strings.ToLower(hostname)
		if problems := validation.IsDNS1123Subdomain(agent.NodeName); len(problems) > 0 {
			return fmt.Errorf("the host name %q is not a valid node name (letters, digits, - and . only): set --node-name", hostname)
		}
	}
	given := agent.NodeIPs
	for _, addr := range given {
		if !slices.ContainsFunc(agent.ClusterCIDRs, func(pods netip.Prefix) bool { return pods.Addr().Is4() == addr.Is4() }) {
			return fmt.Errorf("--node-ip %s is in an IP family that the cluster's pod ranges %s lack: remove it", addr, agent.ClusterCIDRs)
		}
	}
	// At boot the network may still be coming up.
	err := retry.Until(ctx, l.log, "this host's address", func() (err error) {
		agent.NodeIPs, err = nodeAddresses(given, agent.ClusterCIDRs)
		return err
	})
	l.spec.Node.SetDefaults()
	return err
}

func nodeAddresses(given []netip.Addr, podRanges []netip.Prefix) ([]netip.Addr, error) {
	var addresses []netip.Addr
	for _, pods := range podRanges {
		if i := slices.IndexFunc(given, func(addr netip.Addr) bool { return addr.Is4() == pods.Addr().Is4() }); i >= 0 {
			if _, err := host.InterfaceOf(given[i]); err != nil {
				return nil, err
			}
			addresses = append(addresses, given[i])
			continue
		}
		detected, err := host.NodeAddress(pods)
		if err != nil {
			return nil, err
		}
		addresses = append(addresses, detected)
	}
	return addresses, nil
}
