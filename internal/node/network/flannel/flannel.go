// Package flannel runs flannel's backends in this process, keeps what they set up
// in repair, and writes the CNI configuration that puts pods on their network.
package flannel

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"knarr/internal/base/retry"
	"knarr/internal/base/wakeup"
	"knarr/internal/host"
	"knarr/internal/node/network/firewall"
	"knarr/pkg/daemons/config"
)

// settleTime merges the many events of one change.
const settleTime = 100 * time.Millisecond

// Network is this node's end of the pod network.
type Network struct {
	*plan
	log      *slog.Logger
	client   kubernetes.Interface
	firewall *firewall.Firewall
	bridge   bridge
	changed  wakeup.Signal
	// session is nil while the backend is not running.
	session *session
	// warned holds the warnings about other nodes that still apply.
	warned map[string]bool
}

// Prepare makes it safe to start pods, and needs no API. The network's rules go
// into rules, which the caller keeps in repair.
func Prepare(
	log *slog.Logger, node *config.Node, filter host.PacketFilter, client kubernetes.Interface,
	rules *firewall.Firewall,
) (*Network, error) {
	p, err := newPlan(node, filter)
	if err == nil {
		err = p.cni.checkPlugins(node.AgentConfig.CNIBinDir)
	}
	if err != nil {
		return nil, retry.Permanent(err)
	}
	if !node.FlannelConfOverride {
		if err := writeJSON(node.FlannelConf, p.conf); err != nil {
			return nil, err
		}
	}
	n := &Network{plan: p, log: log, client: client, firewall: rules, changed: wakeup.New()}
	n.bridge = bridge{log: log, mac: stableMAC(node.AgentConfig.NodeName, bridgeName)}
	return n, errors.Join(p.amendConfList(), p.removeUnencryptedPaths())
}

// Backend names the backend in use, which --flannel-conf may have chosen.
func (n *Network) Backend() string { return n.conf.Backend.Type }

// UDPPorts lists those that the backend listens on.
func (n *Network) UDPPorts() []int {
	switch backend := n.conf.Backend; {
	case n.is(ipsec):
		return []int{500, 4500}
	case n.is(vxlan):
		return []int{backend.Port}
	case n.is(wireguard):
		return []int{backend.ListenPort, backend.ListenPortV6}
	}
	return nil
}

// Run keeps the pod network up until ctx ends, and leaves it in place then. It
// calls up each time that it has found the network whole.
func (n *Network) Run(ctx context.Context, up func()) error {
	nodes, err := watchNodes(ctx, n.client, n.changed.Raise)
	if err == nil && n.is(ipsec) {
		err = watchPolicies(ctx, n.changed.Raise)
	}
	if err := errors.Join(err, host.WatchNetwork(ctx, n.changed.Raise)); err != nil {
		return err
	}
	if !cache.WaitFor(ctx, "", nodes.HasSyncedChecker()) {
		return nil
	}
	for {
		err := retry.Until(ctx, n.log, "the pod network", func() error { return n.sync(ctx, nodes.GetStore()) })
		if err != nil {
			return err
		}
		up()
		if !n.changed.Await(ctx) || !retry.Pause(ctx, settleTime) {
			return nil
		}
	}
}
