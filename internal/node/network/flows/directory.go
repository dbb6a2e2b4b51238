package flows

import (
	"fmt"
	"net/netip"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"

	"knarr/internal/node/network/conntrack"
	"knarr/internal/protocol/flow"
)

const (
	// byAddress is the index of the Services and of the Nodes.
	byAddress = "address"
	// clockSlack allows for creation times, which are in whole seconds and by a server's clock.
	clockSlack = 5 * time.Second
)

// directory knows what the cluster's addresses belong to.
type directory struct {
	self                     string
	podRanges, serviceRanges []netip.Prefix
	pods                     *tenants
	services, nodes          cache.Indexer
	// synced reports whether the API's objects have been listed.
	synced func() bool
}

func within(ranges []netip.Prefix, address netip.Addr) bool {
	return slices.ContainsFunc(ranges, func(one netip.Prefix) bool { return one.Contains(address) })
}

// isPodAddress includes those that a CNI plugin of the user's has taken from another range.
func (d *directory) isPodAddress(address netip.Addr) bool {
	return within(d.podRanges, address) || d.pods.nodeOf(address) != ""
}

// concerns leaves out the host's own connections, unless they lead to a pod or a Service.
func (d *directory) concerns(entry *conntrack.Entry) bool {
	return d.isPodAddress(entry.Original.From.Addr()) || d.isPodAddress(entry.Reply.From.Addr()) ||
		within(d.serviceRanges, entry.Original.To.Addr())
}

// describe adds the names that a connection lacks, and reports whether it has all that it should.
func (d *directory) describe(c *connection) (complete bool) {
	listed := d.synced()
	sourceKnown, destinationKnown := d.nameEnd(&c.Source, c.Start), d.nameEnd(&c.Destination, c.Start)
	wantsService := c.Via.IsValid() || within(d.serviceRanges, c.Destination.IP)
	if wantsService && c.Service == "" {
		c.Service, c.ServicePort = d.serviceAt(c.Protocol, c.Asked(), c.Start)
	}
	c.Local = c.Source.Node == d.self || d.isOwnPodAddress(c.Source.IP)
	mayBeNode := c.Source.Node != "" || !listed
	// Another node follows what it sends to a pod, but not what it sends to this node's own ports.
	c.relayed = !c.Local && (d.isPodAddress(c.Source.IP) || mayBeNode && !c.Via.IsValid())
	return sourceKnown && destinationKnown && (!wantsService || c.Service != "")
}

func (d *directory) nameEnd(end *flow.End, when time.Time) (complete bool) {
	if end.Pod == "" {
		end.Pod, end.Node = d.pods.podAt(end.IP, when), ""
	}
	if end.Pod == "" {
		end.Node = d.nodeAt(end.IP)
	}
	return end.Pod != "" || end.Node != "" || !within(d.podRanges, end.IP)
}

func (d *directory) isOwnPodAddress(address netip.Addr) bool {
	if node := d.pods.nodeOf(address); node != "" {
		return node == d.self
	}
	own, found, _ := d.nodes.GetByKey(d.self)
	return found && within(podSubnets(own.(*corev1.Node)), address)
}

// nodeAt is empty for an address that several other nodes have, as they may behind NAT.
func (d *directory) nodeAt(address netip.Addr) string {
	// Only an index that does not exist gives an error.
	names, _ := d.nodes.IndexKeys(byAddress, address.String())
	switch {
	case slices.Contains(names, d.self):
		return d.self
	case len(names) == 1:
		return names[0]
	}
	return ""
}

// nodeAddresses include the first two of its pod subnets, which its tunnel and its bridge have.
func nodeAddresses(node *corev1.Node) (addresses []string) {
	for _, listed := range node.Status.Addresses {
		if address, err := netip.ParseAddr(listed.Address); err == nil {
			addresses = append(addresses, address.String())
		}
	}
	for _, subnet := range podSubnets(node) {
		addresses = append(addresses, subnet.Addr().String(), subnet.Addr().Next().String())
	}
	return addresses
}

func podSubnets(node *corev1.Node) (subnets []netip.Prefix) {
	for _, text := range node.Spec.PodCIDRs {
		if subnet, err := netip.ParsePrefix(text); err == nil {
			subnets = append(subnets, subnet.Masked())
		}
	}
	return subnets
}

// serviceAt names the Service that a client reached at an address, and its port.
func (d *directory) serviceAt(protocol flow.Protocol, asked netip.AddrPort, when time.Time) (name, portName string) {
	keys := []string{portKey(protocol.String(), asked.Addr().String(), int32(asked.Port()))}
	if !within(d.serviceRanges, asked.Addr()) {
		keys = append(keys, portKey(protocol.String(), "", int32(asked.Port())))
	}
	for _, wanted := range keys {
		found, _ := d.services.ByIndex(byAddress, wanted)
		for _, object := range found {
			// A newer Service has only inherited the address.
			if service := object.(*corev1.Service); !service.CreationTimestamp.After(when.Add(clockSlack)) {
				return service.Namespace + "/" + service.Name, servicePorts(service)[wanted]
			}
		}
	}
	return "", ""
}

// portKey has no address for a NodePort.
func portKey(protocol, address string, port int32) string {
	return fmt.Sprint(protocol, " ", address, " ", port)
}

// servicePorts has the port's name for each portKey that leads to a Service.
func servicePorts(service *corev1.Service) map[string]string {
	addresses := slices.Concat(service.Spec.ClusterIPs, service.Spec.ExternalIPs)
	for _, ingress := range service.Status.LoadBalancer.Ingress {
		addresses = append(addresses, ingress.IP)
	}
	names := map[string]string{}
	for _, port := range service.Spec.Ports {
		for _, text := range addresses {
			if address, err := netip.ParseAddr(text); err == nil {
				names[portKey(string(port.Protocol), address.String(), port.Port)] = port.Name
			}
		}
		if port.NodePort != 0 {
			names[portKey(string(port.Protocol), "", port.NodePort)] = port.Name
		}
	}
	return names
}
