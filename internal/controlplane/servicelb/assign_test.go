package servicelb

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"knarr/internal/protocol/balanced"
	"knarr/internal/protocol/join"
)

func TestAPortIsGivenOnlyOnceTheHostHasFoundItFree(t *testing.T) {
	const address = "192.0.2.1"
	for _, c := range []struct {
		listeners string
		hasIt     bool
		obstacle  string
	}{
		{`{"80/TCP":""}`, false, ""},
		{`{"80/UDP":""}`, false, "one has not said yet whether port 80/TCP is free"},
		// A node of the release before reports nothing.
		{"", true, ""},
		{`{"80/TCP":"nginx"}`, false, "port 80/TCP on one is held by nginx"},
		{`{"80/TCP":"nginx"}`, true, "port 80/TCP on one is held by nginx"},
	} {
		node := &corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: "one", Annotations: map[string]string{
				join.OwnPortsAnnotation: "{}", join.ListenersAnnotation: c.listeners,
			}},
		}
		node.Status.Addresses = []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: address}}
		node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
		service := &corev1.Service{Spec: corev1.ServiceSpec{
			Type: corev1.ServiceTypeLoadBalancer, IPFamilies: []corev1.IPFamily{corev1.IPv4Protocol},
			Ports: []corev1.ServicePort{{Port: 80, Protocol: corev1.ProtocolTCP}},
		}}
		if c.hasIt {
			service.Status.Conditions = []metav1.Condition{{Type: balanced.Condition}}
			service.Status.LoadBalancer.Ingress = []corev1.LoadBalancerIngress{
				{IP: address, Ports: []corev1.PortStatus{{Port: 80, Protocol: corev1.ProtocolTCP}}},
			}
		}
		got := cluster{services: []*corev1.Service{service}, nodes: []*corev1.Node{node}}.assign()[0]
		if (len(got.addresses) == 1) != (c.obstacle == "") || !strings.Contains(got.explanation(), c.obstacle) {
			t.Errorf("%+v: got %v, %q", c, got.addresses, got.explanation())
		}
	}
}
