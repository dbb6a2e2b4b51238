package podports

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"knarr/internal/base/kubeclient"
	"knarr/pkg/daemons/config"
)

const (
	// ownAnnotation opts a Service in, and lists a pod's ports. Antrea's two do the same, for the load
	// balancers that know only those.
	ownAnnotation         = "knarr.io/node-port-local"
	antreaServiceOptIn    = "nodeportlocal.antrea.io/enabled"
	antreaPortsAnnotation = "nodeportlocal.antrea.io"

	maxPortsPerPod = 100
	// maxWarningsPerPod keeps a Service with thousands of unusable ports from filling the log and the memory.
	maxWarningsPerPod = 10

	reasonFull, reasonSkipped = "NodePortLocalRangeFull", "NodePortLocalSkipped"
)

// target is one port of one pod.
type target struct {
	UID types.UID
	// Protocol is tcp or udp.
	Protocol string
	PodPort  int
}

// want is a target that should have a node port.
type want struct {
	target
	Pod types.NamespacedName
	// RuntimeUID differs from UID for a static pod.
	RuntimeUID types.UID
	// Families are those of the Services, and Addresses the pod's in them.
	Families  []corev1.IPFamily
	Addresses []netip.Addr
}

// problem is why a pod lacks a port.
type problem struct {
	pod             types.NamespacedName
	uid             types.UID
	reason, message string
}

func noPortFor(w want, ports config.PortRange, node string) problem {
	return problem{w.Pod, w.UID, reasonFull, fmt.Sprintf("port %d/%s gets no node port, since all of %s are in use "+
		"on %s: widen --node-port-local-range", w.PodPort, w.Protocol, ports, node)}
}

func isOptedIn(service *corev1.Service) bool {
	return slices.ContainsFunc([]string{ownAnnotation, antreaServiceOptIn}, func(key string) bool {
		value, _ := strconv.ParseBool(strings.TrimSpace(service.Annotations[key]))
		return value
	}) && len(service.Spec.Selector) > 0 && service.Spec.Type != corev1.ServiceTypeExternalName
}

// wantsOf lists the oldest pods first. A pod that is being deleted keeps its ports, so that it can finish its requests.
func wantsOf(pods []*corev1.Pod, services []*corev1.Service) (wants []want, problems []problem) {
	byNamespace := map[string][]*corev1.Service{}
	for _, service := range services {
		if isOptedIn(service) {
			byNamespace[service.Namespace] = append(byNamespace[service.Namespace], service)
		}
	}
	for _, pod := range slices.SortedFunc(slices.Values(pods), func(a, b *corev1.Pod) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.UID, b.UID))
	}) {
		if kubeclient.PodHasEnded(pod) {
			continue
		}
		own, skipped := wantsOfPod(pod, byNamespace[pod.Namespace])
		wants = append(wants, own...)
		// The Services come in any order, and the same ones must be chosen each time.
		slices.Sort(skipped)
		for _, message := range skipped[:min(len(skipped), maxWarningsPerPod)] {
			problems = append(problems, problem{nameOf(pod), pod.UID, reasonSkipped, message})
		}
	}
	return wants, problems
}

func wantsOfPod(pod *corev1.Pod, services []*corev1.Service) (wants []want, skipped []string) {
	families := map[target][]corev1.IPFamily{}
	for _, service := range services {
		if !labels.SelectorFromValidatedSet(service.Spec.Selector).Matches(labels.Set(pod.Labels)) {
			continue
		}
		for _, port := range service.Spec.Ports {
			number, err := podPortOf(pod, port)
			if err != nil {
				skipped = append(skipped, fmt.Sprintf("port %d of the Service %s gets no node port: %v",
					port.Port, service.Name, err))
				continue
			}
			key := target{pod.UID, strings.ToLower(string(port.Protocol)), number}
			families[key] = append(families[key], service.Spec.IPFamilies...)
		}
	}
	for key, given := range families {
		wants = append(wants, newWant(pod, key, slices.Compact(slices.Sorted(slices.Values(given)))))
	}
	slices.SortFunc(wants, func(a, b want) int {
		return cmp.Or(cmp.Compare(a.PodPort, b.PodPort), cmp.Compare(a.Protocol, b.Protocol))
	})
	if len(wants) > maxPortsPerPod {
		skipped = append(skipped, fmt.Sprintf("only the lowest %d of the pod's %d target ports get node ports",
			maxPortsPerPod, len(wants)))
	}
	return wants[:min(len(wants), maxPortsPerPod)], skipped
}

func newWant(pod *corev1.Pod, key target, families []corev1.IPFamily) want {
	w := want{target: key, Pod: nameOf(pod), RuntimeUID: kubeclient.RuntimeUID(pod), Families: families}
	for _, address := range kubeclient.PodAddresses(pod) {
		if slices.Contains(families, familyOf(address)) {
			w.Addresses = append(w.Addresses, address)
		}
	}
	return w
}

func podPortOf(pod *corev1.Pod, port corev1.ServicePort) (int, error) {
	switch {
	case pod.Spec.HostNetwork:
		return 0, fmt.Errorf("the pod has hostNetwork, so reach it at its own port %s", port.TargetPort.String())
	case port.Protocol != corev1.ProtocolTCP && port.Protocol != corev1.ProtocolUDP:
		return 0, fmt.Errorf("it is %s, and not TCP or UDP", port.Protocol)
	case port.TargetPort.Type == intstr.Int:
		return int(cmp.Or(port.TargetPort.IntVal, port.Port)), nil
	}
	for _, declared := range kubeclient.ContainerPorts(pod) {
		if declared.Name == port.TargetPort.StrVal && declared.Protocol == port.Protocol {
			return int(declared.ContainerPort), nil
		}
	}
	return 0, fmt.Errorf("no container has a %s port named %q", port.Protocol, port.TargetPort.StrVal)
}

// portsOfOthers are those that host ports and Services may have on the node. They are rules, which
// no socket shows, and they come before ours.
func portsOfOthers(pods []*corev1.Pod, services []*corev1.Service) map[int]bool {
	taken := map[int]bool{}
	for _, pod := range pods {
		for _, port := range kubeclient.ContainerPorts(pod) {
			if !kubeclient.PodHasEnded(pod) {
				taken[int(port.HostPort)] = true
			}
		}
	}
	for _, service := range services {
		for _, port := range service.Spec.Ports {
			taken[int(port.NodePort)] = true
			if service.Spec.Type == corev1.ServiceTypeLoadBalancer || len(service.Spec.ExternalIPs) > 0 {
				taken[int(port.Port)] = true
			}
		}
	}
	return taken
}

func nameOf(pod *corev1.Pod) types.NamespacedName {
	return types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name}
}

func familyOf(address netip.Addr) corev1.IPFamily {
	if address.Is4() {
		return corev1.IPv4Protocol
	}
	return corev1.IPv6Protocol
}
