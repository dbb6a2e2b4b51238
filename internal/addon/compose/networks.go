package compose

import (
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// apiPort is where a pod's init container asks how its dependencies are doing.
const apiPort = 6443

// isolate makes NetworkPolicies if the file keeps some services from others, or from the outside.
func (t *translation) isolate() {
	attached := slices.DeleteFunc(slices.Clone(t.services), func(s *service) bool {
		return s.pod.spec.HostNetwork || strings.HasPrefix(s.NetworkMode, types.ServicePrefix)
	})
	separated := false
	joined := map[*pod]*service{}
	for _, s := range attached {
		separated = t.isInternal(s) || separated || !slices.Equal(s.networkNames(), attached[0].networkNames())
		if other := joined[s.pod]; other != nil && !slices.Equal(s.networkNames(), other.networkNames()) {
			t.fail(s.entry, "networks", "it shares a pod with %s, so both need the same networks", other.Name)
		}
		if t.isInternal(s) && len(s.Ports) > 0 {
			t.fail(s.entry, "ports",
				"Docker publishes no port of a service that has no way out: remove them, or add a network")
		}
		joined[s.pod] = s
	}
	for _, p := range t.pods {
		if separated && joined[p] != nil {
			t.addPolicy(p, joined[p])
		}
	}
}

func (s *service) networkNames() []string { return slices.Sorted(maps.Keys(s.Networks)) }

func (t *translation) network(name string) (network types.NetworkConfig) {
	e := t.model[entryKey{networks, name}]
	if e == nil {
		return network
	}
	t.use(e, &network)
	if !slices.Contains([]string{"", "bridge", "overlay"}, network.Driver) {
		t.fail(e, "driver", "only bridge and overlay carry over: remove it, or use network_mode: host")
	}
	if network.External && t.strategy != sharedNamespace {
		t.note("the network %s is external, but a service of another project is called SERVICE.PROJECT here", name)
	}
	return network
}

// isInternal reports whether none of a service's networks leads outside.
func (t *translation) isInternal(s *service) bool {
	internal := true
	for _, name := range s.networkNames() {
		internal = t.network(name).Internal && internal
	}
	return internal
}

// addPolicy takes one of the services that give the pod its networks.
func (t *translation) addPolicy(p *pod, s *service) {
	var peers []networkingv1.NetworkPolicyPeer
	open := false
	for _, name := range s.networkNames() {
		label := networkLabel + safeName(name)
		p.labels[label] = t.id
		peers = append(peers, networkingv1.NetworkPolicyPeer{PodSelector: selecting(label, t.id)})
		open = open || bool(t.network(name).External)
	}
	spec := networkingv1.NetworkPolicySpec{
		PodSelector: metav1.LabelSelector{MatchLabels: t.selector(p)},
		PolicyTypes: []networkingv1.PolicyType{networkingv1.PolicyTypeIngress},
	}
	if open {
		// Whoever else is on an external network is not known.
		spec.Ingress = []networkingv1.NetworkPolicyIngressRule{{From: []networkingv1.NetworkPolicyPeer{
			{NamespaceSelector: &metav1.LabelSelector{}},
		}}}
	} else if len(peers) > 0 {
		spec.Ingress = []networkingv1.NetworkPolicyIngressRule{{From: peers}}
	}
	var published []networkingv1.NetworkPolicyPort
	for _, member := range p.members {
		for _, port := range member.Ports {
			// Only the pod's own node reaches a port on loopback, and no policy keeps that out.
			if address, _ := netip.ParseAddr(port.HostIP); !address.IsLoopback() {
				published = append(published, policyPort(protocolOf(port.Protocol), int32(port.Target)))
			}
		}
	}
	if len(published) > 0 {
		spec.Ingress = append(spec.Ingress, networkingv1.NetworkPolicyIngressRule{Ports: published})
	}
	if t.isInternal(s) {
		spec.PolicyTypes, spec.Egress = append(spec.PolicyTypes, networkingv1.PolicyTypeEgress), internalEgress(p, peers)
	}
	t.add(s.entry.at("networks"), &networkingv1.NetworkPolicy{ObjectMeta: t.meta(p.name), Spec: spec})
}

func internalEgress(p *pod, peers []networkingv1.NetworkPolicyPeer) (rules []networkingv1.NetworkPolicyEgressRule) {
	if len(peers) > 0 {
		dns := networkingv1.NetworkPolicyPeer{
			NamespaceSelector: selecting(corev1.LabelMetadataName, metav1.NamespaceSystem),
			PodSelector:       selecting("k8s-app", "kube-dns"),
		}
		rules = []networkingv1.NetworkPolicyEgressRule{{To: peers}, {
			To:    []networkingv1.NetworkPolicyPeer{dns},
			Ports: []networkingv1.NetworkPolicyPort{policyPort(corev1.ProtocolUDP, 53), policyPort(corev1.ProtocolTCP, 53)},
		}}
	}
	if p.spec.ServiceAccountName != "" {
		rules = append(rules, networkingv1.NetworkPolicyEgressRule{
			Ports: []networkingv1.NetworkPolicyPort{policyPort(corev1.ProtocolTCP, apiPort)},
		})
	}
	return rules
}

func selecting(label, value string) *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{label: value}}
}

func policyPort(protocol corev1.Protocol, number int32) networkingv1.NetworkPolicyPort {
	return networkingv1.NetworkPolicyPort{Protocol: &protocol, Port: new(intstr.FromInt32(number))}
}
