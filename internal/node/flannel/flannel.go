// Package flannel runs flannel's backends in this process, and writes the CNI
// configuration that puts pods on their network.
package flannel

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync"

	"github.com/flannel-io/flannel/pkg/backend"
	_ "github.com/flannel-io/flannel/pkg/backend/vxlan" // registers the backend
	"github.com/flannel-io/flannel/pkg/subnet"
	"github.com/flannel-io/flannel/pkg/subnet/kube"

	"knarr/internal/host"
	"knarr/internal/node/firewall"
	"knarr/internal/retry"
	"knarr/pkg/daemons/config"
)

const annotationPrefix = "flannel.alpha.coreos.com"

// Run keeps the pod network up until ctx ends, and leaves it in place then. It
// asks for a lease once hasPodCIDR is closed; earlier, flannel would sleep.
func Run(ctx context.Context, log *slog.Logger, node *config.Node, filter host.PacketFilter, hasPodCIDR <-chan struct{}) error {
	agent := node.AgentConfig
	if err := errors.Join(writeNetConf(node), os.Setenv("NODE_NAME", agent.NodeName)); err != nil {
		return err
	}
	subnets, err := kube.NewSubnetManager(ctx, "", agent.KubeConfigK3sController, annotationPrefix, node.FlannelConf, true)
	if err != nil {
		return err
	}
	select {
	case <-ctx.Done():
		return nil
	case <-hasPodCIDR:
	}

	var workers sync.WaitGroup
	var network backend.Network
	err = retry.Until(ctx, log, "the pod network", func() (err error) {
		network, err = register(ctx, &workers, node, subnets)
		return err
	})
	if err != nil {
		return err
	}
	if err := firewall.Masquerade(ctx, filter, agent.ClusterCIDRs); err != nil {
		return fmt.Errorf("masquerade: %w", err)
	}
	if firewall.DropsForwarded(ctx) {
		log.Warn(fmt.Sprintf("this host's firewall drops forwarded packets unless a rule accepts them. If none does for pods, add: "+
			"iptables -A FORWARD -s %[1]s -j ACCEPT; iptables -A FORWARD -d %[1]s -j ACCEPT", agent.ClusterCIDR))
	}
	if err := writeCNIConf(node, network, filter); err != nil {
		return err
	}
	if err := subnets.CompleteLease(ctx, network.Lease(), &workers); err != nil {
		return err
	}
	network.Run(ctx)
	return nil
}

func register(ctx context.Context, workers *sync.WaitGroup, node *config.Node, subnets subnet.Manager) (backend.Network, error) {
	netConf, err := subnets.GetNetworkConfig(ctx)
	if err != nil {
		return nil, err
	}
	uplink, err := externalInterface(node)
	if err != nil {
		return nil, err
	}
	chosen, err := backend.NewManager(ctx, subnets, uplink).GetBackend(netConf.BackendType)
	if err != nil {
		return nil, retry.Permanent(err)
	}
	return chosen.RegisterNetwork(ctx, workers, netConf)
}

func externalInterface(node *config.Node) (*backend.ExternalInterface, error) {
	device, err := host.InterfaceOf(node.AgentConfig.NodeIP)
	if err != nil {
		return nil, err
	}
	uplink := &backend.ExternalInterface{Iface: device, IfaceName: device.Name}
	for _, addr := range node.AgentConfig.NodeIPs {
		if addr.Is4() {
			uplink.IfaceAddr, uplink.ExtAddr = addr.AsSlice(), addr.AsSlice()
		} else {
			uplink.IfaceV6Addr, uplink.ExtV6Addr = addr.AsSlice(), addr.AsSlice()
		}
	}
	return uplink, nil
}
