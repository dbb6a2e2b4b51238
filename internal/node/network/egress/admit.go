package egress

import (
	"context"
	"fmt"
	"maps"
	"net/netip"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"knarr/internal/base/atomicfile"
	"knarr/internal/base/kubeclient"
	"knarr/internal/node/network/egress/datapath"
	"knarr/internal/node/network/localpods"
)

// askTimeout is the longest that a container waits for a server that does not answer.
const askTimeout = 3 * time.Second

// decided is a plan with the pods behind its addresses.
type decided struct {
	datapath.Plan
	// Owners has the pod for which each entry in Pods was decided. It lacks those that were only presumed.
	Owners localpods.ByAddress
}

// admitted returns those of the pods that the plan lets out.
func (d decided) admitted(attached localpods.ByAddress) localpods.ByAddress {
	kept := maps.Clone(attached)
	maps.DeleteFunc(kept, func(address netip.Addr, pod localpods.Pod) bool {
		_, isListed := d.Pods[address]
		owner, hasOwner := d.Owners[address]
		return !isListed || hasOwner && owner != pod
	})
	return kept
}

// forStartOf holds the pod back unless the entries for its addresses were decided for this very pod.
func (d decided) forStartOf(name types.NamespacedName, attached localpods.ByAddress) decided {
	d.Pods = maps.Clone(d.Pods)
	for address, pod := range attached {
		if pod.NamespacedName == name && d.Owners[address] != pod {
			delete(d.Pods, address)
		}
	}
	return d
}

// Admit must come before each container of a pod is created. The pod has its addresses by then, and has sent nothing.
// It makes sure that the pod cannot get out under rules from before an Egress, or under those of an address's last owner.
func (r *Router) Admit(ctx context.Context, pod types.NamespacedName) error {
	if !atomicfile.Exists(r.kernel.usedMark) && !r.findsEgress(ctx) {
		return nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	defer r.changed.Raise()
	if err := r.guard(ctx, pod); err != nil {
		return fmt.Errorf("the rules of Egresses cannot be loaded, so the pod could bypass them: %w", err)
	}
	return nil
}

func (r *Router) guard(ctx context.Context, pod types.NamespacedName) error {
	if err := r.holdNewPods(ctx); err != nil {
		return err
	}
	attached, err := localpods.List()
	if err != nil {
		return err
	}
	if plan := r.kernel.plan.forStartOf(pod, attached); len(plan.Pods) < len(r.kernel.plan.Pods) {
		return r.kernel.apply(ctx, plan)
	}
	return nil
}

// findsEgress asks the API only if the watch may be behind. After an outage, the kubelet can be the first to catch up.
func (r *Router) findsEgress(ctx context.Context) bool {
	if r.knowsOfEgress() || r.names.HasSynced() && confirm(ctx, r.names) == nil {
		return r.knowsOfEgress()
	}
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	if kubeclient.CheckServed(ctx, r.api, resource()) != nil {
		return false
	}
	some, err := r.metadata.Resource(resource()).List(ctx, metav1.ListOptions{Limit: 1})
	return err == nil && len(some.Items) > 0
}

// holdNewPods keeps pods that start from now on from the outside, unless a plan is in force, which does the same.
func (r *Router) holdNewPods(ctx context.Context) error {
	if r.kernel.plan != nil {
		return nil
	}
	running, err := localpods.List()
	if err != nil {
		return err
	}
	plan := r.base
	plan.Pods = map[netip.Addr]uint16{}
	for address := range running {
		plan.Pods[address] = datapath.Unselected
	}
	return r.kernel.apply(ctx, decided{Plan: plan})
}
