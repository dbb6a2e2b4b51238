// Package netpol enforces NetworkPolicy for the pods of one node.
package netpol

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"k8s.io/client-go/kubernetes"

	"knarr/internal/base/kubeclient"
	"knarr/internal/base/retry"
	"knarr/internal/base/wakeup"
	"knarr/internal/node/network/localpods"
)

// Enforcer keeps the node's tables in step with the cluster.
type Enforcer struct {
	log    *slog.Logger
	client kubernetes.Interface
	table  *table
	// senders is the bridge table. While there are policies, it stops pods from spoofing
	// addresses, and keeps broadcasts away from isolated pods.
	senders *table
	// denials is nil unless the audit log or the flows want them.
	denials *denialFeed
	// enforced is the view behind the rules in force, or nil.
	enforced atomic.Pointer[view]
	// relayed says that --multicast carries packets to and from the pod bridge.
	relayed bool

	changed  wakeup.Signal
	policies *kubeclient.Vigil
	// workloads is nil while no policy exists.
	workloads *workloads
}

// Start makes it safe to start pods: rules of an earlier run stay in force, and
// without any, new pods are held back until Run has read the policies. An empty
// auditPath means no audit log. relayed says that --multicast is on.
func Start(
	ctx context.Context, log *slog.Logger, client kubernetes.Interface, auditPath string, relayed bool,
) (*Enforcer, error) {
	e := &Enforcer{log: log, client: client, relayed: relayed, changed: wakeup.New()}
	var err error
	if auditPath != "" {
		e.denials, err = feedAuditLog(auditPath)
		if err != nil {
			return nil, retry.Permanent(err)
		}
	}
	e.table, err = resumeTable(ctx, log, policyTable, savedPolicies)
	if err != nil {
		return nil, err
	}
	e.senders, err = resumeTable(ctx, log, senderTable, savedSenders)
	if err != nil {
		return nil, err
	}
	return e, errors.Join(e.holdRelayed(ctx), e.holdNewPods(ctx))
}

// Run enforces until ctx ends, and leaves the rules in place.
func (e *Enforcer) Run(ctx context.Context) error {
	go e.table.keep(ctx)
	go e.senders.keep(ctx)
	if e.denials != nil {
		go e.denials.run(ctx, e.log, e.enforced.Load)
	}
	policies, err := watchPolicies(ctx, e.log, e.client, e.changed.Raise)
	if err != nil {
		return err
	}
	e.policies = policies
	for {
		var took time.Duration
		err := retry.Until(ctx, e.log, "network policy to be enforced", func() error {
			defer func(start time.Time) { took = time.Since(start) }(time.Now())
			return e.sync(ctx)
		})
		if err != nil {
			return err
		}
		// Pausing for as long as the sync took limits this loop to half a core.
		retry.Pause(ctx, min(took, time.Second))
		if !e.changed.Await(ctx) {
			return nil
		}
	}
}

func (e *Enforcer) sync(ctx context.Context) error {
	if e.policies.Stale() {
		if err := e.holdNewPods(ctx); err != nil {
			return err
		}
		if err := e.policies.Confirm(ctx); err != nil {
			return err
		}
	}
	if len(e.policies.GetStore().ListKeys()) == 0 {
		if e.workloads != nil {
			e.workloads.stop()
			e.workloads = nil
		}
		e.enforced.Store(nil)
		return errors.Join(e.senders.set(ctx, ""), e.table.set(ctx, ""))
	}
	if e.workloads == nil {
		// Listing a large cluster's pods takes longer than starting one.
		err := e.holdNewPods(ctx)
		if err != nil {
			return err
		}
		e.workloads, err = watchWorkloads(ctx, e.log, e.client, e.changed.Raise)
		if err != nil {
			return err
		}
	}
	if !e.workloads.synced() {
		return errors.New("the cluster's pods and namespaces have not been listed yet")
	}
	attached, ports, err := localpods.Read(localpods.Dirs())
	if err != nil {
		return err
	}
	current := newView(e.workloads.objects(e.policies), attached)
	groups := newMulticast(ports, current.isOpen)
	// A new pod is tied to its addresses before the policies let it send.
	if err := e.senders.set(ctx, renderSenders(ports)+groups.renderReceivers(e.relayed)); err != nil {
		return err
	}
	if err := e.table.set(ctx, renderPolicies(current, groups, e.denials != nil)); err != nil {
		return err
	}
	if previous := e.enforced.Swap(current); previous != nil {
		if err := deleteConntrackEntries(current.releasedSince(previous)); err != nil {
			e.log.Warn("cannot clear the tracked connections of deleted pods: " + err.Error())
		}
	}
	return nil
}

// holdNewPods cuts off pods that start from now on, unless rules are in force,
// which do the same.
func (e *Enforcer) holdNewPods(ctx context.Context) error {
	if !e.table.empty() {
		return nil
	}
	attached, ports, err := localpods.Read(localpods.Dirs())
	if err != nil {
		return err
	}
	groups := newMulticast(ports, func(localpods.Port, direction) bool { return true })
	if err := e.senders.set(ctx, groups.renderReceivers(e.relayed)); err != nil {
		return err
	}
	return e.table.set(ctx, renderHold(attached, groups))
}
