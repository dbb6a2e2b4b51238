package flannel

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"

	"knarr/internal/base/kubeclient"
)

// sync compares the kernel with the Nodes, and changes only what differs.
func (n *Network) sync(ctx context.Context, store cache.Store) error {
	own, others := n.split(store)
	subnets, err := n.ownSubnets(own)
	if err != nil {
		return err
	}
	up, err := n.findUplink()
	if err == nil && up.device.Flags&net.FlagUp == 0 {
		err = errors.New(up.device.Name + " is down")
	}
	if err != nil {
		return err
	}
	err = errors.Join(n.firewall.Set(ctx, n.rules(subnets, up, others)), n.bridge.ensure(subnets, up.podMTU))
	if err != nil {
		return err
	}
	bridge, err := net.InterfaceByName(bridgeName)
	if err != nil {
		return err
	}
	rangeRoutes := n.rangeRoutes(up, subnets, bridge.Index)
	if err := addRoutes(rangeRoutes); err != nil {
		return err
	}
	peers := n.peersAmong(others)
	paths, err := n.prunePaths(peers, subnets, up, rangeRoutes)
	if err != nil {
		return err
	}
	if err := n.ensureSession(ctx, up, subnets, paths); err != nil {
		return err
	}
	n.session.follow(peers, paths.installed)
	// A request that hangs must not hold up repairs.
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	annotations := n.annotations(own, up, n.session.leases.attrs)
	return errors.Join(annotate(ctx, n.client, own, annotations), setNetworkAvailable(ctx, n.client, own))
}

// split lists the other nodes oldest first.
func (n *Network) split(store cache.Store) (own *corev1.Node, others []*corev1.Node) {
	for _, node := range kubeclient.Cached[*corev1.Node](store) {
		if node.Name == n.node.AgentConfig.NodeName {
			own = node
		} else {
			others = append(others, node)
		}
	}
	slices.SortFunc(others, func(a, b *corev1.Node) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
	return own, others
}

func (n *Network) ownSubnets(own *corev1.Node) ([]netip.Prefix, error) {
	switch {
	case own == nil:
		return nil, fmt.Errorf("there is no Node %s; if it was deleted, restart knarr to register it again",
			n.node.AgentConfig.NodeName)
	case len(own.Spec.PodCIDRs) == 0:
		return nil, errors.New("the controller-manager has assigned this node no pod subnet; " +
			"if this lasts, --cluster-cidr may be used up")
	}
	subnets := n.subnetsOf(own)
	if subnets == nil {
		return nil, fmt.Errorf("this node's pod subnets %s are from another --cluster-cidr than %s: "+
			"restore it, or delete the Node and restart knarr", own.Spec.PodCIDRs, n.ranges)
	}
	return subnets, nil
}

func (n *Network) peersAmong(others []*corev1.Node) []peer {
	var peers []peer
	warnings, holders := map[string]bool{}, map[string]string{}
	for _, node := range others {
		warn := func(why string) { warnings["the pods of node "+node.Name+" are out of reach"+why] = true }
		found, usable := n.peerOf(node)
		var duplicateOf string
		for _, e := range found.ends {
			duplicateOf = cmp.Or(duplicateOf, holders[e.identity])
		}
		switch backend := node.Annotations[backendAnnotation]; {
		case backend != "" && backend != n.Backend():
			warn(fmt.Sprintf(" while its backend is %q and this node's is %s", backend, n.Backend()))
		case !usable && backend != "" && n.usesCertificates():
			warn(" until it has --flannel-ipsec-auth=certificate too")
		case !usable:
		case duplicateOf != "" && n.usesCertificates():
			warn(": it has the address of the older node " + duplicateOf + "; delete that Node if its host is gone")
		case duplicateOf != "" && n.crossesNAT():
			warn(": it has the key or MAC address of the older node " + duplicateOf +
				"; delete that Node if its host is gone")
		case n.is(hostGW) && slices.ContainsFunc(found.ends, func(e end) bool { return !isOnLink(e.public) }):
			warn(": host-gw needs all nodes in one subnet; use vxlan with --flannel-direct-routing")
		default:
			peers = append(peers, found)
			for _, e := range found.ends {
				holders[e.identity] = node.Name
			}
		}
	}
	for warning := range warnings {
		if !n.warned[warning] {
			n.log.Warn(warning)
		}
	}
	n.warned = warnings
	return peers
}

func (n *Network) ensureSession(ctx context.Context, up uplink, subnets []netip.Prefix, found *paths) error {
	if s := n.session; s != nil {
		damage := context.Cause(s.ctx)
		if damage == nil {
			damage = n.checkDevices(s.devices, subnets, up.podMTU, found.routes)
		}
		if inputs := sessionInputs(up, subnets); inputs != s.inputs {
			damage = errors.New("it now runs over " + inputs)
		}
		if damage == nil || ctx.Err() != nil {
			return ctx.Err()
		}
		n.log.Warn("setting up the pod network again: " + damage.Error())
		s.stop(damage)
		n.session = nil
	}
	if err := n.removeOtherBackends(); err != nil {
		return err
	}
	started, err := n.startSession(ctx, up, subnets)
	if err != nil {
		return err
	}
	// The CNI configuration makes the node Ready, so it comes last.
	if err := n.writeFiles(subnets, up); err != nil {
		started.stop(err)
		return err
	}
	n.session = started
	return nil
}
