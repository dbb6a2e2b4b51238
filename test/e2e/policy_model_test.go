//go:build e2e

package e2e

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"knarr/test/lab"
)

// endpoint is a pod or, with no namespace, the outside world.
type endpoint struct {
	name, namespace string
	labels          labels.Set
	// ips has an IPv4 and an IPv6 address.
	ips []string
	// webPort is the number of its TCP port named "web".
	webPort int
	network *lab.Network
}

type flow struct {
	from, to *endpoint
	family   int
	protocol corev1.Protocol
	port     int
}

func (f flow) String() string {
	return fmt.Sprintf("%s to %s at %s %s/%d", f.from.name, f.to.name, f.to.ips[f.family], f.protocol, f.port)
}

// allows is the NetworkPolicy specification, written without regard to how knarr enforces it.
func allows(policies []networkingv1.NetworkPolicy, f flow) bool {
	isolated, allowed := map[networkingv1.PolicyType]bool{}, map[networkingv1.PolicyType]bool{}
	for _, policy := range policies {
		applies := func(kind networkingv1.PolicyType, to *endpoint) bool {
			selected := slices.Contains(policy.Spec.PolicyTypes, kind) && to.namespace == policy.Namespace &&
				matches(&policy.Spec.PodSelector, to.labels)
			isolated[kind] = isolated[kind] || selected
			return selected
		}
		if kind := networkingv1.PolicyTypeIngress; applies(kind, f.to) {
			for _, rule := range policy.Spec.Ingress {
				allowed[kind] = allowed[kind] ||
					peersMatch(rule.From, policy.Namespace, f.from, f.family) && portsMatch(rule.Ports, f)
			}
		}
		if kind := networkingv1.PolicyTypeEgress; applies(kind, f.from) {
			for _, rule := range policy.Spec.Egress {
				allowed[kind] = allowed[kind] ||
					peersMatch(rule.To, policy.Namespace, f.to, f.family) && portsMatch(rule.Ports, f)
			}
		}
	}
	return isolated[networkingv1.PolicyTypeIngress] == allowed[networkingv1.PolicyTypeIngress] &&
		isolated[networkingv1.PolicyTypeEgress] == allowed[networkingv1.PolicyTypeEgress]
}

func matches(selector *metav1.LabelSelector, set labels.Set) bool {
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	return err == nil && parsed.Matches(set)
}

func peersMatch(peers []networkingv1.NetworkPolicyPeer, namespace string, other *endpoint, family int) bool {
	inRange := func(text string) bool {
		return netip.MustParsePrefix(text).Contains(netip.MustParseAddr(other.ips[family]))
	}
	return len(peers) == 0 || slices.ContainsFunc(peers, func(peer networkingv1.NetworkPolicyPeer) bool {
		if peer.IPBlock != nil {
			return inRange(peer.IPBlock.CIDR) && !slices.ContainsFunc(peer.IPBlock.Except, inRange)
		}
		inNamespace := other.namespace == namespace
		if peer.NamespaceSelector != nil {
			inNamespace = other.namespace != "" &&
				matches(peer.NamespaceSelector, labels.Set{corev1.LabelMetadataName: other.namespace})
		}
		return inNamespace && (peer.PodSelector == nil || matches(peer.PodSelector, other.labels))
	})
}

func portsMatch(ports []networkingv1.NetworkPolicyPort, f flow) bool {
	return len(ports) == 0 || slices.ContainsFunc(ports, func(port networkingv1.NetworkPolicyPort) bool {
		switch {
		case *port.Protocol != f.protocol:
			return false
		case port.Port == nil:
			return true
		case port.Port.Type == intstr.String:
			return f.protocol == corev1.ProtocolTCP && f.port == f.to.webPort
		case port.EndPort != nil:
			return port.Port.IntValue() <= f.port && f.port <= int(*port.EndPort)
		}
		return port.Port.IntValue() == f.port
	})
}

// policyDice makes policies of every feature.
type policyDice struct {
	*rand.Rand
	endpoints []*endpoint
}

func pickOne[T any](d policyDice, choices ...T) T { return choices[d.IntN(len(choices))] }

func upTo[T any](d policyDice, most int, roll func() T) []T {
	var rolled []T
	for range d.IntN(most + 1) {
		rolled = append(rolled, roll())
	}
	return rolled
}

func (d policyDice) selector(key string, values ...string) *metav1.LabelSelector {
	expression := func(operator metav1.LabelSelectorOperator, values ...string) *metav1.LabelSelector {
		return &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{
			{Key: key, Operator: operator, Values: values},
		}}
	}
	value := pickOne(d, values...)
	return pickOne(d, &metav1.LabelSelector{}, &metav1.LabelSelector{MatchLabels: map[string]string{key: value}},
		expression(metav1.LabelSelectorOpIn, value, "other"), expression(metav1.LabelSelectorOpNotIn, value),
		expression(metav1.LabelSelectorOpExists), expression(metav1.LabelSelectorOpDoesNotExist))
}

func (d policyDice) peer() networkingv1.NetworkPolicyPeer {
	pods, namespaces := d.selector("role", "a", "b"), d.selector(corev1.LabelMetadataName, "x", "y")
	family := d.IntN(2)
	around := func(bits int) string {
		return netip.PrefixFrom(netip.MustParseAddr(pickOne(d, d.endpoints...).ips[family]), bits).Masked().String()
	}
	subnet, single := []int{24, 64}[family], []int{32, 128}[family]
	return pickOne(d,
		networkingv1.NetworkPolicyPeer{PodSelector: pods}, networkingv1.NetworkPolicyPeer{NamespaceSelector: namespaces},
		networkingv1.NetworkPolicyPeer{PodSelector: pods, NamespaceSelector: namespaces},
		networkingv1.NetworkPolicyPeer{IPBlock: &networkingv1.IPBlock{CIDR: around(subnet)}},
		networkingv1.NetworkPolicyPeer{IPBlock: &networkingv1.IPBlock{CIDR: around(0),
			Except: []string{around(single), around(subnet)}}})
}

func (d policyDice) port() networkingv1.NetworkPolicyPort {
	protocol := pickOne(d, corev1.ProtocolTCP, corev1.ProtocolTCP, corev1.ProtocolUDP)
	number := intstr.FromInt(pickOne(d, 79, 80, 81))
	return pickOne(d,
		networkingv1.NetworkPolicyPort{Protocol: &protocol},
		networkingv1.NetworkPolicyPort{Protocol: &protocol, Port: &number},
		networkingv1.NetworkPolicyPort{Protocol: &protocol, Port: new(intstr.FromString("web"))},
		networkingv1.NetworkPolicyPort{Protocol: &protocol, Port: &number, EndPort: new(number.IntVal + 1)})
}

func (d policyDice) policy(name string) networkingv1.NetworkPolicy {
	ingress, egress := networkingv1.PolicyTypeIngress, networkingv1.PolicyTypeEgress
	return networkingv1.NetworkPolicy{
		ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: pickOne(d, "x", "y")},
		Spec: networkingv1.NetworkPolicySpec{
			PodSelector: *d.selector("role", "a", "b"),
			PolicyTypes: pickOne(d, []networkingv1.PolicyType{ingress}, []networkingv1.PolicyType{egress},
				[]networkingv1.PolicyType{ingress, egress}),
			Ingress: upTo(d, 2, func() networkingv1.NetworkPolicyIngressRule {
				return networkingv1.NetworkPolicyIngressRule{From: upTo(d, 2, d.peer), Ports: upTo(d, 2, d.port)}
			}),
			Egress: upTo(d, 2, func() networkingv1.NetworkPolicyEgressRule {
				return networkingv1.NetworkPolicyEgressRule{To: upTo(d, 2, d.peer), Ports: upTo(d, 2, d.port)}
			}),
		},
	}
}
