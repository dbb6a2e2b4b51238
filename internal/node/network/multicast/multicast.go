// Package multicast carries IPv4 multicast between the pods of all nodes, and between pods and their node's LANs.
//
// Each node learns from IGMP which groups its pods have joined, lists them on its Node, and joins them on its
// LANs. The kernel copies the packets, by nftables rules, so that it needs no multicast routing. Copies for other
// nodes cross a vxlan tunnel inside the pod network, which therefore encrypts them if it encrypts anything.
//
// A packet is relayed only from where it was sent, and never from one LAN or node to another, so there are no loops.
// A node ignores what other nodes send on a LAN, since the tunnel brings it that already.
package multicast

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"path/filepath"
	"reflect"
	"time"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"knarr/internal/base/atomicfile"
	"knarr/internal/base/kubeclient"
	"knarr/internal/base/retry"
	"knarr/internal/base/wakeup"
	"knarr/internal/host"
	"knarr/internal/host/datadir"
	"knarr/internal/node/network/firewall"
	"knarr/internal/node/network/localpods"
	"knarr/pkg/daemons/config"
)

const (
	// savedCluster lets the next run go on before it reaches the API. Like the devices, it ends with the boot.
	savedCluster = datadir.RunDir + "/multicast.json"
	// settleTime merges the events of one change, and limits the work that a pod's joins can cause.
	settleTime = 100 * time.Millisecond
)

// Relay keeps this node's part of multicast in step with its pods and with the other nodes.
type Relay struct {
	log     *slog.Logger
	node    *config.Node
	pods    netip.Prefix
	changed wakeup.Signal
	rules   firewall.MulticastRules
	members *members
	lans    *lans
	notices *publisher

	cluster cluster
	devices devices
	// sockets is nil until the devices exist.
	sockets *sockets
	// settled is when the pods have had time to answer the first query on these sockets.
	settled time.Time
	// due is when to sync without any event. It is zero while no pod is in a group, so that an idle node never wakes.
	due time.Time
}

// usedMark exists while the Node may have a notice. It outlasts a reboot.
func usedMark(node *config.Node) string {
	return filepath.Join(node.AgentDir(), "etc", "has-multicast")
}

// New changes nothing yet. It fails on a node that cannot take part.
func New(ctx context.Context, log *slog.Logger, node *config.Node, client kubernetes.Interface) (*Relay, error) {
	pods := host.OfFamily(node.AgentConfig.ClusterCIDRs, netip.IPv4Unspecified())
	switch {
	case len(pods) == 0 || node.NoFlannel:
		return nil, errors.New("it needs knarr's own pod network, with IPv4")
	case node.AgentConfig.Rootless:
		return nil, errors.New("it is rootless")
	}
	r := &Relay{
		log: log, node: node, pods: pods[0], changed: wakeup.New(), rules: firewall.NewMulticastRules(log),
		members: newMembers(), lans: newLANs(log, node, pods[0]), notices: newPublisher(client, node.AgentConfig.NodeName),
	}
	if err := r.rules.Check(ctx, probe()); err != nil {
		return nil, fmt.Errorf("install the nftables package and the kernel modules nft_dup_ipv4, nft_fib_ipv4 "+
			"and nft_socket, and restart knarr (%w)", err)
	}
	r.cluster, _ = atomicfile.ReadJSON[cluster](savedCluster)
	return r, nil
}

// Run works until ctx ends. It leaves the rules and the devices, which go on carrying what pods send.
func (r *Relay) Run(ctx context.Context) error {
	nodes, err := watchNodes(ctx, r.notices.client, r.changed.Raise)
	if err := errors.Join(err, host.WatchNetwork(ctx, r.changed.Raise)); err != nil {
		return err
	}
	localpods.Watch(ctx, r.log, r.changed.Raise)
	go r.notices.run(ctx, r.log, nodes.GetStore(), usedMark(r.node))
	for {
		if err := retry.Until(ctx, r.log, "multicast", func() error { return r.sync(ctx, nodes) }); err != nil {
			return err
		}
		retry.Pause(ctx, settleTime)
		var due <-chan time.Time
		if !r.due.IsZero() {
			due = time.After(time.Until(r.due))
		}
		select {
		case <-ctx.Done():
			return nil
		case <-r.changed:
		case <-due:
		}
	}
}

func (r *Relay) sync(ctx context.Context, nodes cache.SharedInformer) error {
	if nodes.HasSynced() {
		r.setCluster(clusterOf(r.node.AgentConfig.NodeName, r.pods, nodes.GetStore()))
	}
	if !r.cluster.Own.Subnet.IsValid() || !bridgeExists() {
		// The pod network says what it waits for, and its arrival is an event.
		r.due = time.Time{}
		return nil
	}
	lanErr := r.lans.refresh()
	if err := r.setUpKernel(ctx); err != nil {
		return err
	}
	groups, err := r.currentGroups()
	r.due = earliest(r.members.nextDue(), r.settled)
	r.notices.set(notice{Groups: groups, Addresses: r.lans.addresses()})
	return errors.Join(lanErr, err, r.lans.join(groups))
}

func (r *Relay) setCluster(current cluster) {
	if reflect.DeepEqual(current, r.cluster) {
		return
	}
	r.cluster = current
	if err := atomicfile.WriteJSON(savedCluster, current); err != nil {
		r.log.Warn("cannot save the other nodes' groups: " + errors.Join(err, atomicfile.Remove(savedCluster)).Error())
	}
}

func (r *Relay) setUpKernel(ctx context.Context) error {
	present, err := ensureDevices(r.cluster.Own.tunnelEnd())
	if err != nil {
		return err
	}
	p := plan{
		devices: present, cluster: r.cluster, pods: r.pods, lans: r.lans.present, masquerade: !r.node.Flannel.NoMasquerade,
	}
	// The rules come before the devices are up, since they close the tunnel to all but the nodes.
	if err := r.rules.Set(ctx, p.nft()); err != nil {
		return err
	}
	if err := present.connect(present != r.devices); err != nil {
		return err
	}
	if present != r.devices {
		if err := r.listen(present); err != nil {
			return err
		}
		r.devices = present
	}
	return present.setDestinations(r.cluster.Peers)
}

// listen replaces the sockets, and asks the pods for the groups that they joined before.
func (r *Relay) listen(on devices) error {
	var reminder retry.Reminder
	opened, err := openSockets(on, func(pod netip.Addr, heard record) {
		changed, err := r.members.hear(time.Now(), pod, heard)
		if changed {
			r.changed.Raise()
		}
		if err != nil && reminder.Due() {
			r.log.Warn(fmt.Sprintf("the pod at %s hears %s only from pods of this node: %v", pod, heard.group, err))
		}
	})
	if err != nil {
		return err
	}
	if r.sockets != nil {
		r.sockets.close()
	}
	r.sockets, r.settled = opened, time.Now().Add(answerPatience)
	r.members.askAll()
	return nil
}

// currentGroups also sends the queries that are due.
func (r *Relay) currentGroups() ([]netip.Addr, error) {
	now := time.Now()
	attached, err := localpods.List()
	groups, queries := r.members.review(now, func(pod netip.Addr) bool {
		_, found := attached[pod]
		return found || err != nil
	})
	for _, group := range queries {
		err = errors.Join(err, r.sockets.query(r.cluster.Own.tunnelEnd(), group))
	}
	if now.Before(r.settled) {
		// A restart must not make the other nodes stop sending.
		return sortedSet(append(groups, r.cluster.Own.Groups...)), err
	}
	r.settled = time.Time{}
	return groups, err
}

// Remove deletes what an earlier run has left. It removes the Node's notice in the background, once the API answers.
func Remove(ctx context.Context, log *slog.Logger, node *config.Node) error {
	// Without its rules, the tunnel would let anyone's packets in.
	if err := RemoveDevices(); err != nil {
		return err
	}
	err := errors.Join(firewall.NewMulticastRules(log).Set(ctx, ""), atomicfile.Remove(savedCluster))
	if err != nil || !atomicfile.Exists(usedMark(node)) {
		return err
	}
	client, err := kubeclient.New(node.AgentConfig.KubeConfigK3sController)
	if err == nil {
		go newPublisher(client, node.AgentConfig.NodeName).withdraw(ctx, log, usedMark(node))
	}
	return err
}
