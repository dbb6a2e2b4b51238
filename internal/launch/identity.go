package launch

import (
	"context"
	"fmt"
	"os"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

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
	if err := checkNetwork(&l.spec.Node); err != nil {
		return err
	}
	// At boot the network may still be coming up.
	given := l.spec.Node
	err := retry.Until(ctx, l.log, "this host's address", func() (err error) {
		agent.NodeIPs, err = nodeAddresses(&given)
		return err
	})
	l.spec.Node.SetDefaults()
	return err
}
