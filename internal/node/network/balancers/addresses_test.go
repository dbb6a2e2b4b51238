package balancers

import (
	"fmt"
	"net/netip"
	"testing"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"knarr/internal/protocol/balanced"
	"knarr/internal/protocol/join"
	"knarr/pkg/daemons/config"
)

// balancer has the port on the node 192.0.2.1.
func balancer(port int32) *corev1.Service {
	service := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Name: "web"}, Spec: corev1.ServiceSpec{
		Type: corev1.ServiceTypeLoadBalancer, ClusterIPs: []string{"10.43.0.5"},
		Ports: []corev1.ServicePort{{Port: port, NodePort: 30080, Protocol: corev1.ProtocolTCP}},
	}}
	service.Status.Conditions = []metav1.Condition{{Type: balanced.Condition}}
	service.Status.LoadBalancer.Ingress = []corev1.LoadBalancerIngress{
		{IP: "192.0.2.1", Ports: []corev1.PortStatus{{Port: port, Protocol: corev1.ProtocolTCP}}},
	}
	return service
}

func TestPortsOnLocalhost(t *testing.T) {
	for _, c := range []struct {
		name, node, allowed, listener string
		port                          int32
		disabled                      bool
		wanted                        string
	}{
		{"both", "192.0.2.1", "0.0.0.0/0", "127.0.0.53", 80, false, "[30080 80]"},
		{"a program has it", "192.0.2.1", "0.0.0.0/0", "127.0.0.1", 80, false, "[30080]"},
		{"the relay has it", "192.0.2.1", "0.0.0.0/0", "127.0.0.1", 30080, false, "[30080]"},
		{"the node is left out", "192.0.2.2", "0.0.0.0/0", "::1", 80, false, "[30080]"},
		{"the scheduler's port", "192.0.2.1", "0.0.0.0/0", "::1", 10259, false, "[30080]"},
		{"no servicelb", "192.0.2.1", "0.0.0.0/0", "::1", 80, true, "[30080]"},
		{"narrowed", "192.0.2.1", "100.64.0.0/10", "::1", 80, false, "[]"},
	} {
		agent := &config.Agent{NodeIPs: []netip.Addr{netip.MustParseAddr(c.node)}}
		o := otherAddresses{agent: agent, allowed: prefixes(c.allowed), disabled: c.disabled}
		held := map[hostSocket]bool{{Address: netip.MustParseAddr(c.listener), Port: join.PortOf(int(c.port), "TCP")}: true}
		var ports []uint16
		for _, route := range o.routes(portsOf(balancer(c.port)), held) {
			ports = append(ports, route.Port)
		}
		if got := fmt.Sprint(ports); got != c.wanted {
			t.Errorf("%s: got %s", c.name, got)
		}
	}
}

func TestTargets(t *testing.T) {
	endpoint := func(address, node string, ready, serving, terminating bool) discoveryv1.Endpoint {
		return discoveryv1.Endpoint{
			Addresses: []string{address}, NodeName: &node,
			Conditions: discoveryv1.EndpointConditions{Ready: &ready, Serving: &serving, Terminating: &terminating},
		}
	}
	slice := &discoveryv1.EndpointSlice{
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{discoveryv1.LabelServiceName: "web"}},
		Ports:      []discoveryv1.EndpointPort{{Name: new("other"), Port: new(int32(1))}, {Port: new(int32(8080))}},
		Endpoints: []discoveryv1.Endpoint{
			endpoint("10.42.1.2", "there", true, true, false), endpoint("fd42::2", "there", true, true, false),
			endpoint("10.42.0.2", "here", false, true, true), endpoint("10.42.0.3", "here", false, false, true),
			endpoint("10.42.0.4", "here", false, false, false),
		},
	}
	namesake := slice.DeepCopy()
	namesake.Namespace, namesake.Endpoints = "elsewhere", []discoveryv1.Endpoint{
		endpoint("10.42.0.9", "here", true, true, false),
	}
	for policy, wanted := range map[corev1.ServiceExternalTrafficPolicy]string{
		"Cluster": "[10.42.1.2:8080]", "Local": "[10.42.0.2:8080]",
	} {
		service := balancer(80)
		service.Spec.ExternalTrafficPolicy = policy
		got := fmt.Sprint(targetsOf(portsOf(service)[0], []*discoveryv1.EndpointSlice{slice, namesake}, "here"))
		if got != wanted {
			t.Errorf("%s: got %s", policy, got)
		}
	}
}
