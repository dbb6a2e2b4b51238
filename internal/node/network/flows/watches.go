package flows

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/tools/cache"

	"knarr/internal/base/kubeclient"
	"knarr/internal/base/retry"
	"knarr/internal/base/wakeup"
	"knarr/internal/node/network/localpods"
	"knarr/internal/node/network/netpol"
)

const (
	// listTime bounds the first poll's wait for names, since the servers may be away.
	listTime = 5 * time.Second
	// recordDelay is how late the runtime's record of a pod may be read on a busy node.
	recordDelay = 2 * time.Second
)

// watchDirectory keeps a directory current until ctx ends.
func watchDirectory(ctx context.Context, log *slog.Logger, c Config) (*directory, error) {
	pods := coreinformers.NewFilteredPodInformer(c.AsController, "", 0, nil, func(o *metav1.ListOptions) {
		o.FieldSelector = netpol.LivePods
	})
	services := coreinformers.NewServiceInformer(c.AsProxy, "", 0, serviceIndex())
	nodes := coreinformers.NewNodeInformer(c.AsController, 0, nodeIndex())
	agent := &c.Node.AgentConfig
	d := &directory{
		self: agent.NodeName, podRanges: agent.ClusterCIDRs, serviceRanges: agent.ServiceCIDRs,
		pods: newTenants(), services: services.GetIndexer(), nodes: nodes.GetIndexer(),
	}
	handled, err := pods.AddEventHandler(d.podHandler(time.Now))
	err = errors.Join(err, pods.SetTransform(trim), services.SetTransform(trim), nodes.SetTransform(trim))
	if err != nil {
		return nil, err
	}
	d.synced = func() bool { return handled.HasSynced() && services.HasSynced() && nodes.HasSynced() }
	go pods.RunWithContext(ctx)
	go services.RunWithContext(ctx)
	go nodes.RunWithContext(ctx)
	changed := wakeup.New()
	localpods.Watch(ctx, log, changed.Raise)
	go d.followRuntime(ctx, changed)
	return d, nil
}

func (d *directory) awaitBriefly(ctx context.Context) {
	deadline := time.Now().Add(listTime)
	for !d.synced() && time.Now().Before(deadline) {
		if !retry.Pause(ctx, 50*time.Millisecond) {
			return
		}
	}
}

func serviceIndex() cache.Indexers {
	return cache.Indexers{byAddress: func(object any) ([]string, error) {
		return slices.Collect(maps.Keys(servicePorts(object.(*corev1.Service)))), nil
	}}
}

func nodeIndex() cache.Indexers {
	return cache.Indexers{byAddress: func(object any) ([]string, error) {
		return nodeAddresses(object.(*corev1.Node)), nil
	}}
}

// followRuntime learns of this node's pods before their first packet, and of those that end too soon for the API.
func (d *directory) followRuntime(ctx context.Context, changed wakeup.Signal) {
	idOf := func(pod localpods.Pod) string { return pod.String() + "/" + string(pod.UID) }
	var known localpods.ByAddress
	for live := true; live; live = changed.Await(ctx) {
		current, err := localpods.List()
		if err != nil {
			// The API names the pods too.
			continue
		}
		now := time.Now()
		for address, pod := range known {
			if current[address] != pod {
				d.pods.end(address, idOf(pod), now)
			}
		}
		for address, pod := range current {
			if known[address] != pod {
				d.pods.begin(address,
					tenancy{id: idOf(pod), pod: pod.String(), node: d.self, earliest: now.Add(-recordDelay), seen: now})
			}
		}
		known = current
	}
}

func (d *directory) podHandler(clock func() time.Time) cache.ResourceEventHandler {
	change := func(before, after *corev1.Pod, listed bool) {
		now, had, has := clock(), kubeclient.PodAddresses(before), kubeclient.PodAddresses(after)
		for _, address := range had {
			if before.UID != after.UID || !slices.Contains(has, address) {
				d.pods.end(address, string(before.UID), now)
			}
		}
		earliest := after.CreationTimestamp.Add(-clockSlack)
		if !listed {
			earliest = latest(earliest, now.Add(-namingTime))
		}
		for _, address := range has {
			if before.UID != after.UID || !slices.Contains(had, address) {
				d.pods.begin(address, tenancy{
					id: string(after.UID), pod: after.Namespace + "/" + after.Name, node: after.Spec.NodeName,
					earliest: earliest, seen: now,
				})
			}
		}
	}
	return cache.ResourceEventHandlerDetailedFuncs{
		AddFunc:    func(object any, listed bool) { change(&corev1.Pod{}, object.(*corev1.Pod), listed) },
		UpdateFunc: func(before, after any) { change(before.(*corev1.Pod), after.(*corev1.Pod), false) },
		DeleteFunc: func(object any) {
			if tombstone, missed := object.(cache.DeletedFinalStateUnknown); missed {
				object = tombstone.Obj
			}
			if pod, ok := object.(*corev1.Pod); ok {
				// Its last version may have lost an address that an earlier one had.
				d.pods.endAll(string(pod.UID), clock())
			}
		},
	}
}

// trim keeps only what names need.
func trim(object any) (any, error) {
	meta := func(m metav1.ObjectMeta) metav1.ObjectMeta {
		return metav1.ObjectMeta{
			Namespace: m.Namespace, Name: m.Name, UID: m.UID,
			ResourceVersion: m.ResourceVersion, CreationTimestamp: m.CreationTimestamp,
		}
	}
	switch whole := object.(type) {
	case *corev1.Pod:
		kept := &corev1.Pod{ObjectMeta: meta(whole.ObjectMeta)}
		kept.Spec.NodeName, kept.Status.PodIPs = whole.Spec.NodeName, whole.Status.PodIPs
		return kept, nil
	case *corev1.Node:
		kept := &corev1.Node{ObjectMeta: meta(whole.ObjectMeta)}
		kept.Spec.PodCIDRs, kept.Status.Addresses = whole.Spec.PodCIDRs, whole.Status.Addresses
		return kept, nil
	case *corev1.Service:
		return &corev1.Service{ObjectMeta: meta(whole.ObjectMeta), Spec: whole.Spec, Status: whole.Status}, nil
	}
	return object, nil
}
