package servicelb

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"knarr/internal/base/kubeclient"
	"knarr/internal/controlplane/addresspool"
	"knarr/internal/protocol/balanced"
	"knarr/internal/protocol/join"
)

// claims are what the Services ask of the address pools.
func (c cluster) claims() (all []addresspool.Claim) {
	for _, service := range c.services {
		claim := addresspool.Claim{
			UID: service.UID, Name: "Service " + service.Namespace + "/" + service.Name,
			Created: service.CreationTimestamp.Time, Foreign: parseAddresses(service.Spec.ExternalIPs),
		}
		if !balanced.IsOurs(service) {
			claim.Foreign = append(claim.Foreign, balanced.Addresses(service)...)
			if len(claim.Foreign) > 0 {
				all = append(all, claim)
			}
			continue
		}
		if restricted, err := inRestrictedFamilies(service); err == nil {
			claim.Families = restricted.Spec.IPFamilies
		}
		claim.NeedsAll = ptr.Deref(service.Spec.IPFamilyPolicy, "") == corev1.IPFamilyPolicyRequireDualStack
		_, claim.Pool = metalLB(service, "address-pool")
		claim.Wanted, claim.Fault = wantedAddresses(service)
		claim.Held, claim.Sharing = balanced.Addresses(service), sharingOf(service)
		claim.Remembered = parseAddresses(strings.Split(service.Annotations[rememberedAnnotation], ","))
		// placeInPool reports the error.
		claim.Nodes, _ = c.possibleHolders(service)
		all = append(all, claim)
	}
	return all
}

// possibleHolders returns the nodes that could hold an address for the Service, or why there is none.
func (c cluster) possibleHolders(service *corev1.Service) (names []string, err error) {
	nodes, err := qualifyingNodes(service, c.nodes)
	if err != nil {
		return nil, err
	}
	if isLocal(service) {
		with := c.nodesWith(service, nodes, balanced.IsReady)
		if len(with) == 0 {
			with = c.nodesWith(service, nodes, balanced.IsDraining)
		}
		nodes, err = with, errors.New(noLocalEndpoint)
	}
	for _, node := range nodes {
		if clash := c.hostPortClash(service, node); clash != nil {
			err = clash
			continue
		}
		names = append(names, node.Name)
	}
	if len(names) == 0 {
		return nil, err
	}
	slices.Sort(names)
	return names, nil
}

// hostPortClash finds a hostPort whose rule, which is for all the node's addresses, may come before kube-proxy's.
func (c cluster) hostPortClash(service *corev1.Service, node *corev1.Node) error {
	for _, pod := range c.hostPortPods[node.Name] {
		for _, port := range pod.Spec.Containers[0].Ports {
			only, err := netip.ParseAddr(port.HostIP)
			taken := join.PortOf(int(port.HostPort), string(port.Protocol))
			if (err != nil || only.IsUnspecified()) && slices.Contains(portsOf(service), taken) {
				return fmt.Errorf("port %s on %s is held by a hostPort of the pod %s/%s", taken, node.Name, pod.Namespace, pod.Name)
			}
		}
	}
	return nil
}

// hostPortPods returns, by node, the pods that have a rule for a hostPort.
func hostPortPods(pods []*corev1.Pod) map[string][]*corev1.Pod {
	byNode := map[string][]*corev1.Pod{}
	hasHostPort := func(port corev1.ContainerPort) bool { return port.HostPort != 0 }
	for _, pod := range pods {
		if !pod.Spec.HostNetwork && !kubeclient.PodHasEnded(pod) &&
			slices.ContainsFunc(pod.Spec.Containers[0].Ports, hasHostPort) {
			byNode[pod.Spec.NodeName] = append(byNode[pod.Spec.NodeName], pod)
		}
	}
	return byNode
}

// usesPool leaves a Service on the nodes' addresses until a pool has one for it.
func usesPool(service *corev1.Service, grant addresspool.Grant) bool {
	isOnNodes := balanced.IsMarked(service) && !balanced.IsPooled(service)
	return len(grant.Addresses) > 0 || grant.Concerned && !isOnNodes
}

func (c cluster) placeInPool(a *assignment, grant addresspool.Grant) {
	a.isPooled, a.addresses = true, grant.IPs()
	// claims has given no family to a Service for which this fails.
	restricted, _ := inRestrictedFamilies(a.service)
	a.obstacles = slices.Concat(grant.Obstacles, explainRestriction(a.service, restricted))
	suitable, lack := c.possibleHolders(a.service)
	for _, address := range grant.Addresses {
		problem := c.problems[address.IP]
		if len(address.Nodes) == 0 {
			problem = fmt.Sprintf("no node suits both the nodeSelector of the pool %q and the address's Services", address.Pool)
			if lack != nil {
				problem = lack.Error()
			}
		} else if !slices.Contains(suitable, address.Nodes[0]) {
			a.obstacles = append(a.obstacles, fmt.Sprintf("%s is shared, and its holder does not suit this Service: %v",
				address.IP, cmp.Or(lack, errors.New("give its Services the same nodes"))))
		}
		if problem != "" {
			a.unheld++
			a.obstacles = append(a.obstacles, fmt.Sprintf("no node holds %s: %s", address.IP, problem))
		}
	}
}
