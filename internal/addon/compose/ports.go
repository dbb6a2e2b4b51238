package compose

import (
	"cmp"
	"fmt"
	"math"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// publish gives a service a load balancer, and a NodePort where Docker would choose the host's port.
// A port on one address of the host becomes a host port, since a load balancer answers on all of them.
func (t *translation) publish(p *pod, s *service) {
	if p.spec.HostNetwork {
		if len(s.Ports) > 0 {
			t.note("%s is in the host's network, so its ports have no effect, as in Docker", s.Name)
		}
		return
	}
	var balanced, chosen []corev1.ServicePort
	for _, port := range s.Ports {
		fail := func(format string, args ...any) {
			t.failAt(placeOf(port.Extensions), s.entry, "ports", format, args...)
		}
		address, addressErr := netip.ParseAddr(cmp.Or(port.HostIP, "0.0.0.0"))
		// Docker takes any free port of a range.
		first, _, _ := strings.Cut(cmp.Or(port.Published, "0"), "-")
		outer, outerErr := strconv.ParseUint(first, 10, 16)
		id := fmt.Sprintf("%d/%s", outer, protocolOf(port.Protocol))
		if !address.IsUnspecified() {
			id += " on " + address.String()
		}
		switch holder := t.published[id]; {
		case addressErr != nil || outerErr != nil || port.Target == 0 || port.Target > math.MaxUint16 ||
			protocolOf(port.Protocol) == "":
			fail("the address, port or protocol is not valid%s", example("ports"))
		case outer != 0 && holder != nil && holder != s:
			fail("%s publishes %s too: choose another port", holder.Name, id)
		case address.IsUnspecified() && outer == 0:
			chosen = withPort(chosen, servicePort(int32(port.Target), port))
		case address.IsUnspecified():
			wanted := servicePort(int32(outer), port)
			balanced = withPort(balanced, wanted)
			isWanted := func(has corev1.ServicePort) bool {
				return has.Name == wanted.Name && has.TargetPort == wanted.TargetPort
			}
			if !slices.ContainsFunc(balanced, isWanted) {
				fail("%s is published twice: choose another port", id)
			}
		case outer == 0 || p.replicas > 1:
			fail("a port on one address needs a number on the host, and a service with one replica")
		case address.Is6() && address.IsLoopback():
			fail("Linux forwards no port from ::1: use 127.0.0.1")
		default:
			p.usesHost, p.hostPorts = true, append(p.hostPorts, corev1.ContainerPort{
				HostIP: address.String(), HostPort: int32(outer), ContainerPort: int32(port.Target),
				Protocol: protocolOf(port.Protocol),
			})
		}
		t.published[id] = s
	}
	t.addPublished(p, s, "published", corev1.ServiceSpec{
		Type: corev1.ServiceTypeLoadBalancer, Ports: balanced, AllocateLoadBalancerNodePorts: new(false),
	})
	t.addPublished(p, s, "node-ports", corev1.ServiceSpec{Type: corev1.ServiceTypeNodePort, Ports: chosen})
}

func (t *translation) addPublished(p *pod, s *service, suffix string, spec corev1.ServiceSpec) {
	if len(spec.Ports) == 0 {
		return
	}
	// The container must see its clients' own addresses, as under Docker: many programs trust private ones.
	spec.Selector, spec.ExternalTrafficPolicy = t.selector(p), corev1.ServiceExternalTrafficPolicyLocal
	t.add(s.entry.at("ports"), &corev1.Service{ObjectMeta: t.meta(t.objectName(s.Name, suffix)), Spec: spec})
}

// protocolOf returns "" for one that is not known.
func protocolOf(name string) corev1.Protocol {
	protocol := corev1.Protocol(strings.ToUpper(cmp.Or(name, "tcp")))
	if !slices.Contains([]corev1.Protocol{corev1.ProtocolTCP, corev1.ProtocolUDP, corev1.ProtocolSCTP}, protocol) {
		return ""
	}
	return protocol
}

func servicePort(number int32, port types.ServicePortConfig) corev1.ServicePort {
	protocol := protocolOf(port.Protocol)
	result := corev1.ServicePort{
		Name: strings.ToLower(fmt.Sprintf("%s-%d", protocol, number)), Protocol: protocol, Port: number,
		TargetPort: intstr.FromInt32(int32(port.Target)),
	}
	if port.AppProtocol != "" {
		result.AppProtocol = &port.AppProtocol
	}
	return result
}

func withPort(ports []corev1.ServicePort, port corev1.ServicePort) []corev1.ServicePort {
	if slices.ContainsFunc(ports, func(other corev1.ServicePort) bool { return other.Name == port.Name }) {
		return ports
	}
	return append(ports, port)
}

// innerPorts are the ports that the file says a container listens on. An Ingress needs them in the Service.
func (t *translation) innerPorts(s *service) (inner []corev1.ServicePort) {
	ports := slices.Clone(s.Ports)
	for _, exposed := range s.Expose {
		parsed, err := types.ParsePortConfig(exposed)
		t.ports += len(parsed)
		if err != nil || t.ports > maxPorts {
			t.fail(s.entry, "expose", "it must list ports such as 80 or 53/udp, and a project may have %d", maxPorts)
			return nil
		}
		ports = append(ports, parsed...)
	}
	for _, port := range ports {
		inner = withPort(inner, servicePort(int32(port.Target), port))
	}
	return inner
}
