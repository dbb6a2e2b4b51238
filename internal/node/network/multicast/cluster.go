package multicast

import (
	"context"
	"encoding/json"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"knarr/internal/base/kubeclient"
	"knarr/pkg/daemons/config"
)

// noticeAnnotation holds a Node's notice as JSON.
const noticeAnnotation = "knarr.io/multicast"

// notice is what a node tells the others.
type notice struct {
	// Groups are those that its pods have joined.
	Groups []netip.Addr `json:"groups,omitempty"`
	// Addresses are those from which it sends on its LANs.
	Addresses []netip.Addr `json:"addresses,omitempty"`
}

// parseNotice keeps only what a node may say, since it goes into every other node's rules.
func parseNotice(text string) notice {
	var n notice
	if json.Unmarshal([]byte(text), &n) != nil {
		return notice{}
	}
	keep := func(given []netip.Addr, allowed func(netip.Addr) bool, limit int) []netip.Addr {
		kept := sortedSet(slices.DeleteFunc(given, func(a netip.Addr) bool { return !a.Is4() || !allowed(a) }))
		return kept[:min(len(kept), limit)]
	}
	isUnicast := func(a netip.Addr) bool { return a.IsGlobalUnicast() || a.IsLinkLocalUnicast() }
	return notice{keep(n.Groups, isCarried, maxNodeGroups), keep(n.Addresses, isUnicast, config.MaxMulticastInterfaces)}
}

// site is one node, with its IPv4 pod subnet.
type site struct {
	Subnet netip.Prefix
	notice
}

// tunnelEnd is the node's address on its pod bridge.
func (s site) tunnelEnd() netip.Addr { return s.Subnet.Addr().Next() }

// cluster is what the Nodes say. Own is zero until this node has a subnet, and Peers is sorted.
type cluster struct {
	Own   site
	Peers []site
}

func clusterOf(own string, pods netip.Prefix, nodes cache.Store) (c cluster) {
	for _, node := range kubeclient.Cached[*corev1.Node](nodes) {
		for _, text := range node.Spec.PodCIDRs {
			subnet, err := netip.ParsePrefix(text)
			if err != nil || !pods.Contains(subnet.Addr()) {
				continue
			}
			found := site{subnet.Masked(), parseNotice(node.Annotations[noticeAnnotation])}
			if node.Name == own {
				c.Own = found
			} else {
				c.Peers = append(c.Peers, found)
			}
		}
	}
	slices.SortFunc(c.Peers, func(a, b site) int { return a.Subnet.Compare(b.Subnet) })
	return c
}

func watchNodes(ctx context.Context, client kubernetes.Interface, changed func()) (cache.SharedInformer, error) {
	nodes := coreinformers.NewNodeInformer(client, 0, nil)
	return nodes, kubeclient.Follow(ctx, trimNode, changed, nodes)
}

func trimNode(object any) (any, error) {
	node, isNode := object.(*corev1.Node)
	if !isNode {
		return object, nil
	}
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{
			Name: node.Name, ResourceVersion: node.ResourceVersion,
			Annotations: map[string]string{noticeAnnotation: node.Annotations[noticeAnnotation]},
		},
		Spec: corev1.NodeSpec{PodCIDRs: node.Spec.PodCIDRs},
	}, nil
}
