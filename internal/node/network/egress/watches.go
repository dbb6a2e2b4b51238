package egress

import (
	"context"
	"errors"
	"maps"

	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/metadata/metadatainformer"
	"k8s.io/client-go/tools/cache"

	"knarr/internal/base/kubeclient"
	"knarr/internal/host"
	"knarr/internal/node/network/localpods"
	knarrv1 "knarr/pkg/apis/knarr/v1"
)

// watches run only while an Egress exists.
type watches struct {
	egresses, nodes, pods cache.SharedInformer
	// namespaces must not be behind when a new pod is decided on. A pod that is not known yet is simply held back.
	namespaces *kubeclient.Vigil
	stop       context.CancelFunc
}

func (r *Router) startWatches(ctx context.Context) (*watches, error) {
	own, err := knarrv1.NewClient(r.api)
	if err != nil {
		return nil, err
	}
	core := corev1.SchemeGroupVersion.WithResource
	w := &watches{
		egresses: cache.NewSharedInformer(
			cache.NewListWatchFromClient(own.REST, knarrv1.EgressResource, "", fields.Everything()), &knarrv1.Egress{}, 0),
		nodes: coreinformers.NewNodeInformer(r.client, 0, nil),
		pods: metadatainformer.NewFilteredMetadataInformer(r.metadata, core("pods"), "", 0, nil,
			func(options *metav1.ListOptions) { options.FieldSelector = "spec.nodeName=" + r.node }).Informer(),
		namespaces: kubeclient.NewVigil(r.log, "the cluster's namespaces", r.metadata.Resource(core("namespaces")),
			&metav1.PartialObjectMetadata{}, r.changed.Raise),
	}
	ctx, w.stop = context.WithCancel(ctx)
	const ruleGroups = 1<<(unix.RTNLGRP_IPV4_RULE-1) | 1<<(unix.RTNLGRP_IPV6_RULE-1)
	localpods.Watch(ctx, r.log, r.changed.Raise)
	err = errors.Join(host.WatchNetwork(ctx, r.changed.Raise),
		host.WatchKernel(ctx, unix.NETLINK_ROUTE, ruleGroups, r.changed.Raise, unix.RTM_DELRULE),
		kubeclient.Follow(ctx, trim, r.changed.Raise, w.all()...))
	if err != nil {
		w.stop()
		return nil, err
	}
	return w, nil
}

func (w *watches) all() []cache.SharedInformer {
	return []cache.SharedInformer{w.egresses, w.nodes, w.pods, w.namespaces}
}

func (w *watches) synced() bool {
	for _, informer := range w.all() {
		if !informer.HasSynced() {
			return false
		}
	}
	return true
}

// haveSameSpecs reports whether two watches of the Egresses agree.
func haveSameSpecs(names []metav1.Object, egresses []*knarrv1.Egress) bool {
	first, second := map[types.UID]int64{}, map[types.UID]int64{}
	for _, egress := range names {
		first[egress.GetUID()] = egress.GetGeneration()
	}
	for _, egress := range egresses {
		second[egress.UID] = egress.Generation
	}
	return maps.Equal(first, second)
}

// trim drops the bulk of what is cached.
func trim(object any) (any, error) {
	if node, isNode := object.(*corev1.Node); isNode {
		node.Status = corev1.NodeStatus{Addresses: node.Status.Addresses}
	}
	if meta, hasMeta := object.(metav1.Object); hasMeta {
		meta.SetManagedFields(nil)
	}
	return object, nil
}
