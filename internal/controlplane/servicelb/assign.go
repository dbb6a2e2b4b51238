package servicelb

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/types"

	"knarr/internal/base/args"
	"knarr/internal/controlplane/addresspool"
	"knarr/internal/protocol/balanced"
)

const noLocalEndpoint = "externalTrafficPolicy is Local, and no qualifying node has a ready endpoint"

// cluster is all that decides who gets which address.
type cluster struct {
	apiPorts  []int
	services  []*corev1.Service
	nodes     []*corev1.Node
	pods      []*corev1.Pod
	endpoints []*discoveryv1.EndpointSlice
	// hostPortPods are some of the pods, by node.
	hostPortPods map[string][]*corev1.Pod
	// grants are the pools' answers to the Services' claims.
	grants map[types.UID]addresspool.Grant
	// problems say why the nodes do not take an address from a pool.
	problems map[netip.Addr]string
}

// assignment is the outcome for one Service.
type assignment struct {
	service   *corev1.Service
	addresses []netip.Addr
	// obstacles say why nodes were left out.
	obstacles []string
	// unchecked counts the obstacles that are only a wait for a node's answer.
	unchecked int
	// isPooled says that the addresses are from pools, and unheld counts those that no node holds.
	isPooled bool
	unheld   int
}

// assign gives a port to the Service that has it already, or else to the oldest.
func (c cluster) assign() []assignment {
	slices.SortFunc(c.nodes, func(a, b *corev1.Node) int { return cmp.Compare(a.Name, b.Name) })
	slices.SortFunc(c.services, func(a, b *corev1.Service) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.UID, b.UID))
	})
	held := c.heldPorts()
	var all []assignment
	for _, service := range c.services {
		if balanced.IsOurs(service) {
			held.keepPresent(service)
			all = append(all, assignment{service: service})
		}
	}
	for i, a := range all {
		grant := c.grants[a.service.UID]
		if usesPool(a.service, grant) {
			c.placeInPool(&all[i], grant)
			continue
		}
		c.place(&all[i], held)
		if grant.Concerned {
			all[i].obstacles = slices.Concat(grant.Obstacles, all[i].obstacles)
		}
	}
	return all
}

func (c cluster) place(a *assignment, held portHolders) {
	service := a.service
	nodes, err := qualifyingNodes(service, c.nodes)
	if err == nil {
		service, err = inRestrictedFamilies(service)
	}
	if err != nil {
		a.obstacles = []string{err.Error()}
		return
	}
	a.obstacles = explainRestriction(a.service, service)
	serving := nodes
	if isLocal(service) {
		serving = c.nodesWith(service, nodes, func(e discoveryv1.Endpoint) bool {
			return balanced.IsReady(e) || balanced.IsDraining(e)
		})
	}
	var external, internal []netip.Addr
	free := false
	for _, node := range nodes {
		if port, holder := held.conflict(service, allAddresses(node)); holder != "" {
			a.obstacles = append(a.obstacles, fmt.Sprintf("port %s on %s is held by %s", port, node.Name, holder))
			continue
		}
		if port := held.unchecked(service, node); port != "" {
			a.obstacles = append(a.obstacles, fmt.Sprintf(
				"%s has not said yet whether port %s is free (if this lasts, upgrade knarr there)",
				node.Name, port))
			a.unchecked++
			continue
		}
		// The port stays taken while the Service has no endpoint here.
		free = true
		held.take(nameOf(service), inFamilies(service, allAddresses(node)), portsOf(service)...)
		if slices.Contains(serving, node) {
			external = append(external, addressesOf(node, corev1.NodeExternalIP)...)
			// Behind NAT, packets for the external address arrive for this one.
			internal = append(internal, addressesOf(node, corev1.NodeInternalIP)...)
		}
	}
	a.addresses = withoutRepeats(slices.Concat(inFamilies(service, external), inFamilies(service, internal)))
	switch {
	case len(a.addresses) > 0 || !free:
	case len(external)+len(internal) == 0:
		a.obstacles = append(a.obstacles, noLocalEndpoint)
	default:
		a.obstacles = append(a.obstacles, "no qualifying node has an address of its IP family")
	}
}

// nodesWith returns those of the nodes on which the Service has an endpoint in some state.
func (c cluster) nodesWith(
	service *corev1.Service, nodes []*corev1.Node, inState func(discoveryv1.Endpoint) bool,
) []*corev1.Node {
	has := map[string]bool{}
	for _, slice := range c.endpoints {
		if slice.Namespace != service.Namespace || slice.Labels[discoveryv1.LabelServiceName] != service.Name {
			continue
		}
		for _, e := range slice.Endpoints {
			if e.NodeName != nil && inState(e) {
				has[*e.NodeName] = true
			}
		}
	}
	return slices.DeleteFunc(slices.Clone(nodes), func(node *corev1.Node) bool { return !has[node.Name] })
}

// inFamilies puts the Service's first family first.
func inFamilies(service *corev1.Service, addresses []netip.Addr) []netip.Addr {
	var kept []netip.Addr
	for _, family := range service.Spec.IPFamilies {
		for _, address := range addresses {
			if address.Is4() == (family == corev1.IPv4Protocol) {
				kept = append(kept, address)
			}
		}
	}
	return kept
}

func withoutRepeats(addresses []netip.Addr) []netip.Addr {
	seen := map[netip.Addr]bool{}
	return slices.DeleteFunc(addresses, func(address netip.Addr) bool {
		repeated := seen[address]
		seen[address] = true
		return repeated
	})
}

func (a assignment) explanation() string {
	const most = 3
	return strings.Join(args.Abridged(a.obstacles, most), "; ")
}
