package launch

import (
	"cmp"
	"fmt"
	"log/slog"
	"os"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"knarr/internal/node/enroll"
	"knarr/pkg/daemons/config"
)

// settleName keeps a renamed host the Node that it was, to which its volumes are tied.
func settleName(log *slog.Logger, node *config.Node) error {
	agent := &node.AgentConfig
	hostname, err := os.Hostname()
	if err != nil {
		return err
	}
	hostname = strings.ToLower(hostname)
	var suffix, kept string
	if agent.WithNodeID {
		id, err := enroll.NodeID(node)
		if err != nil {
			return err
		}
		suffix = "-" + strings.ToLower(id)
	}
	former, sameMachine := enroll.FormerName(node)
	if sameMachine {
		kept = strings.TrimSuffix(former, suffix)
	}
	given := agent.NodeName
	agent.NodeName = cmp.Or(given, kept, hostname) + suffix
	switch {
	case len(validation.IsDNS1123Subdomain(agent.NodeName)) > 0:
		return fmt.Errorf("%q is not a valid node name (letters, digits, - and . only): set --node-name", agent.NodeName)
	case former != "" && former != agent.NodeName:
		log.Warn(fmt.Sprintf("this data directory belonged to the Node %[1]s, and this host joins as a new Node, %[2]s. "+
			"Local volumes stay tied to %[1]s: to be that Node again, set --node-name=%[1]s", former, agent.NodeName))
	case given == "" && kept != "" && kept != hostname:
		log.Info(fmt.Sprintf("this host is named %[2]s, and stays the Node %[1]s, to which its volumes are tied. "+
			"To join as a new Node, set --node-name=%[2]s", former, hostname))
	}
	return nil
}
