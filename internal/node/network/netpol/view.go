package netpol

import (
	"cmp"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"knarr/internal/base/kubeclient"
	"knarr/internal/node/network/localpods"
)

// direction is seen from the pod that a policy selects.
type direction string

const (
	ingress direction = "ingress"
	egress  direction = "egress"
)

// pod is a pod that has an address.
type pod struct {
	id        localpods.Pod
	labels    labels.Set
	ports     []corev1.ContainerPort
	addresses []netip.Addr
	// isolatedBy is filled for this node's pods only.
	isolatedBy map[direction][]*networkingv1.NetworkPolicy
}

// view is the cluster as this node enforces it. It never changes, and its lists
// are sorted, so that equal clusters give equal rules.
type view struct {
	attached   localpods.ByAddress
	namespaces map[string]labels.Set
	pods       []*pod
	local      []*pod
	byAddress  map[netip.Addr]*pod
}

func newView(api objects, attached localpods.ByAddress) *view {
	v := &view{attached: attached, namespaces: map[string]labels.Set{}, byAddress: map[netip.Addr]*pod{}}
	for _, namespace := range api.namespaces {
		v.namespaces[namespace.Name] = namespace.Labels
	}
	v.addPods(api.pods)
	slices.SortFunc(api.policies, byName)
	for _, policy := range api.policies {
		v.isolate(policy)
	}
	return v
}

func byName[T metav1.Object](a, b T) int {
	return cmp.Or(cmp.Compare(a.GetNamespace(), b.GetNamespace()), cmp.Compare(a.GetName(), b.GetName()))
}

// addPods believes the runtime about this node's addresses. Any other belongs
// to the pod whose status has it, or to none if that is more than one.
func (v *view) addPods(pods []*corev1.Pod) {
	local := map[localpods.Pod][]netip.Addr{}
	for _, address := range v.attached.Addresses() {
		local[v.attached[address]] = append(local[v.attached[address]], address)
	}
	claims := map[netip.Addr]int{}
	for _, object := range pods {
		for _, address := range kubeclient.PodAddresses(object) {
			claims[address]++
		}
	}
	slices.SortFunc(pods, byName)
	for _, object := range pods {
		name := types.NamespacedName{Namespace: object.Namespace, Name: object.Name}
		id := localpods.Pod{NamespacedName: name, UID: object.UID}
		addresses := slices.Concat(local[id], local[localpods.Pod{NamespacedName: name}])
		p := &pod{id: id, labels: object.Labels, ports: namedPorts(object), addresses: addresses}
		if len(p.addresses) > 0 {
			p.isolatedBy = map[direction][]*networkingv1.NetworkPolicy{}
			v.local = append(v.local, p)
		} else {
			p.addresses = slices.DeleteFunc(kubeclient.PodAddresses(object), func(address netip.Addr) bool {
				_, taken := v.attached[address]
				return taken || claims[address] > 1
			})
		}
		for _, address := range p.addresses {
			v.byAddress[address] = p
		}
		if len(p.addresses) > 0 {
			v.pods = append(v.pods, p)
		}
	}
}

func (v *view) isolate(policy *networkingv1.NetworkPolicy) {
	// A selector that cannot be read isolates every pod, and admits none.
	selected := selector(&policy.Spec.PodSelector, labels.Everything())
	for _, p := range v.local {
		if p.id.Namespace != policy.Namespace || !selected.Matches(p.labels) {
			continue
		}
		if slices.Contains(policy.Spec.PolicyTypes, networkingv1.PolicyTypeIngress) {
			p.isolatedBy[ingress] = append(p.isolatedBy[ingress], policy)
		}
		if slices.Contains(policy.Spec.PolicyTypes, networkingv1.PolicyTypeEgress) {
			p.isolatedBy[egress] = append(p.isolatedBy[egress], policy)
		}
	}
}

// addressesOf lists the pods that a peer of a policy in this namespace selects.
func (v *view) addressesOf(peer networkingv1.NetworkPolicyPeer, namespace string) []netip.Addr {
	if peer.PodSelector == nil && peer.NamespaceSelector == nil {
		return nil
	}
	namespaces := map[string]bool{namespace: true}
	if peer.NamespaceSelector != nil {
		clear(namespaces)
		wanted := selector(peer.NamespaceSelector, labels.Nothing())
		for name, set := range v.namespaces {
			namespaces[name] = wanted.Matches(set)
		}
	}
	wanted := selector(cmp.Or(peer.PodSelector, &metav1.LabelSelector{}), labels.Nothing())
	var addresses []netip.Addr
	for _, p := range v.pods {
		if namespaces[p.id.Namespace] && wanted.Matches(p.labels) {
			addresses = append(addresses, p.addresses...)
		}
	}
	return addresses
}

func selector(spec *metav1.LabelSelector, ifInvalid labels.Selector) labels.Selector {
	parsed, err := metav1.LabelSelectorAsSelector(spec)
	if err != nil {
		return ifInvalid
	}
	return parsed
}

// releasedSince lists this node's addresses whose pod has gone.
func (v *view) releasedSince(previous *view) []netip.Addr {
	return slices.DeleteFunc(previous.attached.Addresses(), func(address netip.Addr) bool {
		return v.attached[address] == previous.attached[address]
	})
}
