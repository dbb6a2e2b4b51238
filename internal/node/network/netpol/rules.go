package netpol

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	netutils "k8s.io/utils/net"
	"k8s.io/utils/ptr"
)

// policyChains name the chain of each policy in one direction. A policy that
// allows nothing has the empty name.
type policyChains map[*networkingv1.NetworkPolicy]string

// policyChain accepts what the policy allows, and returns for the rest.
func (r *renderer) policyChain(policy *networkingv1.NetworkPolicy, d direction) string {
	var rules []string
	allow := func(peers []networkingv1.NetworkPolicyPeer, ports []networkingv1.NetworkPolicyPort) {
		matches := r.peerMatches(peers, policy.Namespace, d)
		if len(matches) == 0 {
			return
		}
		if verdict := r.portsVerdict(ports, d); verdict != "" {
			for _, match := range matches {
				rules = append(rules, match+verdict)
			}
		}
	}
	if d == ingress {
		for _, rule := range policy.Spec.Ingress {
			allow(rule.From, rule.Ports)
		}
	} else {
		for _, rule := range policy.Spec.Egress {
			allow(rule.To, rule.Ports)
		}
	}
	if len(rules) == 0 {
		return ""
	}
	return r.chain("policy", rules)
}

// peerMatches returns alternatives, each the beginning of a rule.
func (r *renderer) peerMatches(peers []networkingv1.NetworkPolicyPeer, namespace string, d direction) []string {
	if len(peers) == 0 {
		return []string{""}
	}
	_, field, _ := d.fields()
	var matches []string
	pods := elements{}
	for _, peer := range peers {
		if peer.IPBlock != nil {
			if match, ok := blockMatch(peer.IPBlock, field); ok {
				matches = append(matches, match)
			}
		}
		for _, address := range r.view.addressesOf(peer, namespace) {
			pods.add(address, "")
		}
	}
	for _, f := range families() {
		if len(pods[f]) > 0 {
			matches = append(matches, fmt.Sprintf("%s %s %s ", f, field, r.set(f.addressType(), pods[f])))
		}
	}
	return matches
}

// blockMatch reports false, and so allows nothing, for a block it cannot read.
func blockMatch(block *networkingv1.IPBlock, field string) (match string, ok bool) {
	whole, ok := parseRange(block.CIDR)
	if !ok {
		return "", false
	}
	f := familyOf(whole.Addr())
	match = fmt.Sprintf("%s %s %s ", f, field, whole)
	var holes []netip.Prefix
	for _, text := range block.Except {
		hole, ok := parseRange(text)
		if !ok || familyOf(hole.Addr()) != f {
			return "", false
		}
		holes = append(holes, hole)
	}
	// A rule holds few comparisons, and a set no overlapping ranges.
	slices.SortFunc(holes, netip.Prefix.Compare)
	var list string
	var last netip.Prefix
	for _, hole := range holes {
		if !last.Contains(hole.Addr()) {
			list, last = list+hole.String()+", ", hole
		}
	}
	if list != "" {
		match += fmt.Sprintf("%s %s != { %s} ", f, field, list)
	}
	return match, true
}

// parseRange takes what the API has ever taken, such as leading zeros.
func parseRange(text string) (netip.Prefix, bool) {
	_, network, err := netutils.ParseCIDRSloppy(text)
	if err != nil {
		return netip.Prefix{}, false
	}
	prefix, err := netip.ParsePrefix(network.String())
	return prefix, err == nil
}

// portsVerdict is empty if the ports match nothing.
func (r *renderer) portsVerdict(ports []networkingv1.NetworkPolicyPort, d direction) string {
	if len(ports) == 0 {
		return "accept"
	}
	var rules []string
	for _, port := range ports {
		protocol := ptr.Deref(port.Protocol, corev1.ProtocolTCP)
		switch name := protocolName(protocol); {
		case name == "":
		case port.Port == nil:
			// "meta l4proto" would look the name up in /etc/protocols, which a host may lack.
			rules = append(rules, name+" dport 0-65535 accept")
		case port.Port.Type == intstr.String:
			rules = append(rules, r.namedPortRules(port.Port.StrVal, protocol, d)...)
		case port.EndPort != nil && *port.EndPort > port.Port.IntVal:
			rules = append(rules, fmt.Sprintf("%s dport %d-%d accept", name, port.Port.IntVal, *port.EndPort))
		default:
			rules = append(rules, fmt.Sprintf("%s dport %d accept", name, port.Port.IntVal))
		}
	}
	if len(rules) == 0 {
		return ""
	}
	return "jump " + r.chain("ports", rules)
}

// namedPortRules pair addresses with numbers, since each pod has its own.
func (r *renderer) namedPortRules(name string, protocol corev1.Protocol, d direction) []string {
	destinations := r.view.pods
	if d == ingress {
		destinations = r.view.local
	}
	pairs := elements{}
	for _, p := range destinations {
		for _, port := range p.ports {
			if port.Name != name || port.Protocol != protocol {
				continue
			}
			for _, address := range p.addresses {
				pairs.add(address, fmt.Sprintf(" . %d", port.ContainerPort))
			}
		}
	}
	var rules []string
	for _, f := range families() {
		if len(pairs[f]) > 0 {
			set := r.set(f.addressType()+" . inet_service", pairs[f])
			rules = append(rules, fmt.Sprintf("%s daddr . %s dport %s accept", f, protocolName(protocol), set))
		}
	}
	return rules
}

// protocolName is empty for a protocol that a policy cannot have.
func protocolName(protocol corev1.Protocol) string {
	switch protocol {
	case corev1.ProtocolTCP, corev1.ProtocolUDP, corev1.ProtocolSCTP:
		return strings.ToLower(string(protocol))
	}
	return ""
}
