package servicelb

import (
	"encoding/json"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"knarr/internal/base/kubeclient"
	"knarr/internal/protocol/balanced"
	"knarr/internal/protocol/join"
)

type socket struct {
	address netip.Addr
	port    join.Port
}

// portHolders names the holder of each port. It goes by address, since nodes behind
// one router share theirs.
type portHolders map[socket]string

// take leaves each port with its first holder.
func (h portHolders) take(holder string, addresses []netip.Addr, ports ...join.Port) {
	for _, address := range addresses {
		for _, port := range ports {
			if h[socket{address, port}] == "" {
				h[socket{address, port}] = holder
			}
		}
	}
}

func (h portHolders) conflict(service *corev1.Service, addresses []netip.Addr) (port join.Port, holder string) {
	for _, address := range inFamilies(service, addresses) {
		for _, port := range portsOf(service) {
			if holder := h[socket{address, port}]; holder != "" && holder != nameOf(service) {
				return port, holder
			}
		}
	}
	return "", ""
}

// unchecked returns a port that the Service does not have on the node yet, and
// that the node has not reported on.
func (h portHolders) unchecked(service *corev1.Service, node *corev1.Node) join.Port {
	reported := balanced.Listeners(node)
	for _, port := range portsOf(service) {
		_, checked := reported[port]
		present := slices.ContainsFunc(allAddresses(node), func(address netip.Addr) bool {
			return h[socket{address, port}] == nameOf(service)
		})
		if !checked && !present {
			return port
		}
	}
	return ""
}

// keepPresent takes the ports that a Service was given and still wants.
func (h portHolders) keepPresent(service *corev1.Service) {
	for _, ingress := range service.Status.LoadBalancer.Ingress {
		address, err := netip.ParseAddr(ingress.IP)
		for _, given := range ingress.Ports {
			port := join.PortOf(int(given.Port), string(given.Protocol))
			if err == nil && slices.Contains(portsOf(service), port) {
				h.take(nameOf(service), []netip.Addr{address}, port)
			}
		}
	}
}

func nameOf(service *corev1.Service) string {
	return "the Service " + service.Namespace + "/" + service.Name
}

func portsOf(service *corev1.Service) []join.Port {
	var ports []join.Port
	for _, port := range service.Spec.Ports {
		ports = append(ports, join.PortOf(int(port.Port), string(port.Protocol)))
	}
	return ports
}

// heldPorts lists what no load balancer may take.
func (c cluster) heldPorts() portHolders {
	held, byNode := portHolders{}, map[string][]netip.Addr{}
	var everywhere []netip.Addr
	for _, node := range c.nodes {
		addresses := allAddresses(node)
		byNode[node.Name], everywhere = addresses, append(everywhere, addresses...)
		for port, use := range ownPorts(node) {
			held.take(use, addresses, port)
		}
		held.take("the kubelet", addresses, join.PortOf(int(node.Status.DaemonEndpoints.KubeletEndpoint.Port), "TCP"))
	}
	for _, port := range c.apiPorts {
		held.take("the Kubernetes API", everywhere, join.PortOf(port, "TCP"))
	}
	held.take("etcd", everywhere, "2379/TCP", "2380/TCP")
	for _, pod := range c.pods {
		held.takeHostPorts(pod, byNode[pod.Spec.NodeName])
	}
	// These come after the holders above, which a node sees only as programs that listen.
	for _, node := range c.nodes {
		for port, program := range balanced.Listeners(node) {
			held.take(program, byNode[node.Name], port)
		}
	}
	for _, service := range c.services {
		for _, port := range service.Spec.Ports {
			if port.NodePort != 0 {
				held.take(nameOf(service), everywhere, join.PortOf(int(port.NodePort), string(port.Protocol)))
			}
		}
		held.take(nameOf(service), othersAddresses(service), portsOf(service)...)
		if port := service.Spec.HealthCheckNodePort; port != 0 {
			held.take("the health check of "+nameOf(service), everywhere, join.PortOf(int(port), "TCP"))
		}
	}
	return held
}

// othersAddresses are a Service's externalIPs, and the addresses that another load balancer has given it.
func othersAddresses(service *corev1.Service) []netip.Addr {
	addresses := parseAddresses(service.Spec.ExternalIPs)
	if service.Spec.LoadBalancerClass != nil {
		addresses = append(addresses, balanced.Addresses(service)...)
	}
	return addresses
}

func (h portHolders) takeHostPorts(pod *corev1.Pod, addresses []netip.Addr) {
	if kubeclient.PodHasEnded(pod) {
		return
	}
	for _, port := range pod.Spec.Containers[0].Ports {
		bound := addresses
		if only, err := netip.ParseAddr(port.HostIP); err == nil && !only.IsUnspecified() {
			bound = slices.DeleteFunc(slices.Clone(addresses), func(address netip.Addr) bool { return address != only })
		}
		if port.HostPort != 0 {
			holder := "a hostPort of the pod " + pod.Namespace + "/" + pod.Name
			h.take(holder, bound, join.PortOf(int(port.HostPort), string(port.Protocol)))
		}
	}
}

// ownPorts is nil until the node has said which ports it needs.
func ownPorts(node *corev1.Node) join.OwnPorts {
	var ports join.OwnPorts
	if json.Unmarshal([]byte(node.Annotations[join.OwnPortsAnnotation]), &ports) != nil {
		return nil
	}
	return ports
}
