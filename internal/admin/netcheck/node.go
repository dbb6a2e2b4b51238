package netcheck

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"knarr/internal/protocol/wire"
)

// MaxNodes bounds a check, whose work and grid grow with the square of its nodes.
const MaxNodes = 16

const (
	flannelPrefix   = "flannel.alpha.coreos.com/"
	portsAnnotation = "knarr.io/tunnel-ports"
)

// node is what a Node says of itself, and what the check learns about it.
type node struct {
	name        string
	backend     string
	ports       string
	kubeletPort uint16
	ends        map[Family]tunnelEnd

	// fault says why the node has no results.
	fault   *Problem
	pod     string
	podIPs  map[Family]netip.Addr
	results wire.Results

	// These are gathered only to explain a dead path, and may be nil.
	heard     map[netip.Addr]bool
	hosts     map[netip.Addr]wire.Answer
	hostFault *Problem
}

// tunnelEnd is a node's side of the pod network in one family.
type tunnelEnd struct {
	// host is where other nodes send this node's traffic.
	host netip.Addr
	// bridge is the host's own address in its pod subnet. Another host reaches
	// it through the tunnel, with no forwarding at either end.
	bridge netip.Addr
	data   backendData
}

type backendData struct {
	VNI       int
	VtepMAC   string
	PublicKey string
}

func describe(object corev1.Node) *node {
	flannel := func(key string) string { return object.Annotations[flannelPrefix+key] }
	n := &node{
		name: object.Name, backend: flannel("backend-type"), ends: map[Family]tunnelEnd{},
		kubeletPort: uint16(object.Status.DaemonEndpoints.KubeletEndpoint.Port), fault: readiness(object),
	}
	n.ports = strings.ReplaceAll(cmp.Or(object.Annotations[portsAnnotation], defaultPorts(n.backend)), ",", ", ")
	if n.ports == "none" {
		n.ports = ""
	}
	annotations := map[Family][2]string{ipv4: {"public-ip", "backend-data"}, ipv6: {"public-ipv6", "backend-v6-data"}}
	for family, keys := range annotations {
		var end tunnelEnd
		// What is missing or unreadable only makes the diagnosis less exact.
		_ = json.Unmarshal([]byte(flannel(keys[1])), &end.data)
		candidates := []string{flannel(keys[0])}
		for _, address := range object.Status.Addresses {
			if address.Type == corev1.NodeInternalIP {
				candidates = append(candidates, address.Address)
			}
		}
		end.host = byFamily(candidates)[family]
		for _, text := range object.Spec.PodCIDRs {
			if subnet, err := netip.ParsePrefix(text); err == nil && familyOf(subnet.Addr()) == family {
				end.bridge = subnet.Masked().Addr().Next()
			}
		}
		n.ends[family] = end
	}
	return n
}

func defaultPorts(backend string) string {
	return map[string]string{
		"vxlan": "udp/8472", "wireguard": "udp/51820,udp/51821", "ipsec": "udp/500,udp/4500,esp",
	}[backend]
}

// byFamily keeps the first address of each family.
func byFamily(addresses []string) map[Family]netip.Addr {
	first := map[Family]netip.Addr{}
	for _, text := range slices.Backward(addresses) {
		if addr, err := netip.ParseAddr(text); err == nil {
			first[familyOf(addr)] = addr
		}
	}
	return first
}

func readiness(object corev1.Node) *Problem {
	reason := "its kubelet has never reported"
	for _, condition := range object.Status.Conditions {
		if condition.Type != corev1.NodeReady {
			continue
		}
		if condition.Status == corev1.ConditionTrue {
			return nil
		}
		reason = cmp.Or(condition.Message, condition.Reason)
	}
	return problem(nodeNotReady, "the node is not Ready: "+reason,
		"read knarr's log on that host, or delete the Node if the host is gone")
}

// choose returns the named nodes, or else up to MaxNodes spread evenly over all
// names, since nodes that are named alike tend to be placed alike.
func choose(all []corev1.Node, names []string) ([]*node, error) {
	for _, name := range names {
		if !slices.ContainsFunc(all, func(object corev1.Node) bool { return object.Name == name }) {
			return nil, fmt.Errorf("there is no node %q: `knarr kubectl get nodes` lists them", name)
		}
	}
	var wanted []corev1.Node
	for _, object := range all {
		if len(names) == 0 || slices.Contains(names, object.Name) {
			wanted = append(wanted, object)
		}
	}
	if len(names) > 0 && len(wanted) > MaxNodes {
		return nil, fmt.Errorf("one check covers at most %d nodes, not %d: name fewer", MaxNodes, len(wanted))
	}
	slices.SortFunc(wanted, func(a, b corev1.Node) int { return cmp.Compare(a.Name, b.Name) })
	chosen := make([]*node, min(len(wanted), MaxNodes))
	for i := range chosen {
		chosen[i] = describe(wanted[i*len(wanted)/len(chosen)])
	}
	return chosen, nil
}
