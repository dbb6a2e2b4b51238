package egress

import (
	"cmp"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"knarr/internal/base/kubeclient"
	"knarr/internal/node/network/egress/datapath"
	"knarr/internal/node/network/floating"
	"knarr/internal/node/network/localpods"
	knarrv1 "knarr/pkg/apis/knarr/v1"
)

// addressHolders is the part of floating.Keeper that a plan reads.
type addressHolders interface {
	Holder(netip.Addr) string
	Holds(netip.Addr) bool
}

// view is the cluster as this node knows it.
type view struct {
	node     string
	egresses []*knarrv1.Egress
	nodes    []*corev1.Node
	// pods are only this node's.
	pods, namespaces []metav1.Object
	attached         localpods.ByAddress
	holders          addressHolders
}

func (v view) wants() (wants []floating.Want) {
	for _, egress := range v.egresses {
		for _, one := range egress.Status.Addresses {
			if address, err := netip.ParseAddr(one.Address); err == nil {
				wants = append(wants, floating.Want{Address: address, For: egress.Name, Eligible: one.Nodes})
			}
		}
	}
	return wants
}

// fill completes a plan that has only the cluster's ranges.
func (v view) fill(plan datapath.Plan) datapath.Plan {
	slices.SortFunc(v.nodes, func(a, b *corev1.Node) int { return cmp.Compare(a.Name, b.Name) })
	ends := map[string]netip.Addr{}
	for _, node := range v.nodes {
		for _, one := range node.Status.Addresses {
			if address, err := netip.ParseAddr(one.Address); err == nil && address.Zone() == "" {
				plan.Nodes = append(plan.Nodes, address.Unmap())
			}
		}
		switch subnets := datapath.Subnets(parseRanges(node.Spec.PodCIDRs)); {
		case node.Name == v.node:
			plan.Own = subnets
		case len(subnets) == len(plan.Cluster):
			plan.Peers, ends[node.Name] = append(plan.Peers, subnets), subnets.TunnelEnd()
		}
	}
	slices.SortFunc(plan.Nodes, netip.Addr.Compare)
	plan.Nodes = slices.Compact(plan.Nodes)

	// Of several that select a pod, the oldest counts.
	slices.SortFunc(v.egresses, func(a, b *knarrv1.Egress) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
	var selections []selection
	taken := map[uint16]bool{0: true}
	for _, egress := range v.egresses {
		id := uint16(datapath.Blocked)
		if !taken[egress.Status.ID] {
			id, taken[egress.Status.ID] = egress.Status.ID, true
			plan.Exits = append(plan.Exits, v.exit(egress, ends))
		}
		selections = append(selections, selection{id, parse(&egress.Spec.NamespaceSelector), parse(&egress.Spec.PodSelector)})
	}
	plan.Pods = v.choose(selections)
	return plan
}

func (v view) exit(egress *knarrv1.Egress, ends map[string]netip.Addr) datapath.Exit {
	exit := datapath.Exit{ID: egress.Status.ID, Except: parseRanges(egress.Spec.Except)}
	for _, one := range egress.Status.Addresses {
		address, err := netip.ParseAddr(one.Address)
		if err != nil || address.Zone() != "" {
			continue
		}
		source := datapath.Source{Address: address, Here: v.holders.Holds(address)}
		if !source.Here {
			source.Via = ends[v.holders.Holder(address)]
		}
		exit.Sources = append(exit.Sources, source)
	}
	return exit
}

type selection struct {
	id               uint16
	namespaces, pods labels.Selector
}

// choose leaves out a pod whose labels or whose namespace's labels are not known yet.
func (v view) choose(selections []selection) map[netip.Addr]uint16 {
	namespaces, pods := map[string]labels.Set{}, map[localpods.Pod]labels.Set{}
	for _, namespace := range v.namespaces {
		namespaces[namespace.GetName()] = namespace.GetLabels()
	}
	for _, pod := range v.pods {
		id := localpods.Pod{NamespacedName: types.NamespacedName{Namespace: pod.GetNamespace(), Name: pod.GetName()}}
		pods[id] = pod.GetLabels()
		id.UID = kubeclient.RuntimeUID(pod)
		pods[id] = pod.GetLabels()
	}
	ids := map[netip.Addr]uint16{}
	for address, pod := range v.attached {
		podLabels, hasPod := pods[pod]
		namespaceLabels, hasNamespace := namespaces[pod.Namespace]
		if !hasPod || !hasNamespace {
			continue
		}
		ids[address] = datapath.Unselected
		for _, one := range selections {
			if one.namespaces.Matches(namespaceLabels) && one.pods.Matches(podLabels) {
				ids[address] = one.id
				break
			}
		}
	}
	return ids
}

// parse takes an invalid selector to match nothing, as the Egress's status says.
func parse(spec *metav1.LabelSelector) labels.Selector {
	selector, err := metav1.LabelSelectorAsSelector(spec)
	if err != nil {
		return labels.Nothing()
	}
	return selector
}

// parseRanges takes texts that the API has validated.
func parseRanges(texts []string) (ranges []netip.Prefix) {
	for _, text := range texts {
		if one, err := netip.ParsePrefix(text); err == nil {
			ranges = append(ranges, one.Masked())
		}
	}
	return ranges
}
