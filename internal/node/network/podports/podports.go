// Package podports gives the pods behind some Services a port each on their node, for a load balancer outside the
// cluster, as Antrea's NodePortLocal does.
//
// The node's own file says which pod has which port. The annotations on pods only show that, and are never read,
// since whoever may edit a pod can write them. All requests are made as the kubelet, which may change only
// its own node's pods.
package podports

import (
	"context"
	"log/slog"
	"path/filepath"
	"reflect"
	"time"

	"knarr/internal/base/atomicfile"
	"knarr/internal/base/kubeclient"
	"knarr/internal/base/retry"
	"knarr/internal/base/wakeup"
	"knarr/internal/host"
	"knarr/internal/node/network/firewall"
	"knarr/internal/node/network/localpods"
	"knarr/pkg/daemons/config"
)

// retryInterval applies while a pod waits for a port. A program of the host frees one without any event.
const retryInterval = 15 * time.Second

// Keeper keeps the node's ports, its rules and its pods' annotations in step with the Services.
type Keeper struct {
	log       *slog.Logger
	node      *config.Node
	changed   wakeup.Signal
	rules     *firewall.Forwards
	annotator *annotator
	allocator allocator
	// saved is what the file holds.
	saved ledger
	// starved says that a pod waits for a port.
	starved bool
}

func ledgerFile(node *config.Node) string {
	return filepath.Join(node.AgentDir(), "node-port-local.json")
}

// Start puts the ports of an earlier run in force for the pods that still have their addresses. It needs no API.
func Start(ctx context.Context, log *slog.Logger, node *config.Node, filter host.PacketFilter) (*Keeper, error) {
	agent := &node.AgentConfig
	client, err := kubeclient.New(agent.KubeConfigKubelet)
	if err != nil {
		return nil, err
	}
	saved, found := atomicfile.ReadJSON[ledger](ledgerFile(node))
	if !found && atomicfile.Exists(ledgerFile(node)) {
		log.Warn(ledgerFile(node) + " is damaged, so pods may get other node ports than before")
	}
	k := &Keeper{
		log: log, node: node, changed: wakeup.New(), saved: saved, annotator: newAnnotator(log, client, agent),
		rules:     firewall.NewPodPorts(log, filter, saved.forwards(agent.NodeIPs, everyAddress)),
		allocator: allocator{ports: config.ParsePortRange(node.Features.NodePortLocalRange), reserve: reserve},
	}
	k.allocator.resume(saved)
	return k, k.forward(ctx)
}

// Run works until ctx ends, and leaves the rules in place.
func (k *Keeper) Run(ctx context.Context) error {
	watched, err := startWatches(ctx, k.annotator.client, k.node.AgentConfig.NodeName, k.changed.Raise)
	if err != nil {
		return err
	}
	localpods.Watch(ctx, k.log, k.changed.Raise)
	go k.annotator.run(ctx)
	for {
		err := retry.Until(ctx, k.log, "the pods' node ports", func() error { return k.sync(ctx, watched) })
		if err != nil {
			return err
		}
		var again <-chan time.Time
		if k.starved {
			again = time.After(retryInterval)
		}
		select {
		case <-ctx.Done():
			return nil
		case <-k.changed:
		case <-again:
		}
	}
}

func (k *Keeper) sync(ctx context.Context, watched *watches) error {
	if !watched.synced() {
		return k.forward(ctx)
	}
	pods, services := watched.objects()
	wants, problems := wantsOf(pods, services)
	unserved := k.allocator.settle(wants, portsOfOthers(pods, services))
	k.starved = len(unserved) > 0
	for _, want := range unserved {
		problems = append(problems, noPortFor(want, k.allocator.ports, k.node.AgentConfig.NodeName))
	}
	k.save()
	if err := k.forward(ctx); err != nil {
		return err
	}
	k.annotator.set(report{pods, k.allocator.Leases, problems})
	return nil
}

// save must not keep a deleted pod's port open when the disk is full.
func (k *Keeper) save() {
	if reflect.DeepEqual(k.allocator.ledger, k.saved) {
		return
	}
	if err := atomicfile.WriteJSON(ledgerFile(k.node), k.allocator.ledger); err != nil {
		k.log.Warn("cannot save the pods' node ports, which may therefore change at the next start: " + err.Error())
		return
	}
	k.saved = k.allocator.ledger
}

// forward opens a port only while the runtime says that its pod has the address. A pod's status outlives that.
func (k *Keeper) forward(ctx context.Context) error {
	attached, err := localpods.List()
	if err != nil {
		return err
	}
	agent := &k.node.AgentConfig
	return k.rules.Set(ctx, agent.ServiceCIDRs, k.allocator.forwards(agent.NodeIPs, ownedIn(attached)))
}

// Remove deletes what an earlier run has left. It removes the annotations in the background, once the API answers.
func Remove(ctx context.Context, log *slog.Logger, node *config.Node, filter host.PacketFilter) error {
	agent := &node.AgentConfig
	saved, _ := atomicfile.ReadJSON[ledger](ledgerFile(node))
	err := firewall.NewPodPorts(log, filter, saved.forwards(agent.NodeIPs, everyAddress)).Set(ctx, nil, nil)
	if err != nil || !atomicfile.Exists(ledgerFile(node)) {
		return err
	}
	client, err := kubeclient.New(agent.KubeConfigKubelet)
	if err != nil {
		return err
	}
	go func() {
		// This fails only when ctx ends.
		_ = retry.Until(ctx, log, "the pods' node ports to be withdrawn", func() error {
			if err := newAnnotator(log, client, agent).withdraw(ctx); err != nil {
				return err
			}
			return atomicfile.Remove(ledgerFile(node))
		})
	}()
	return nil
}
