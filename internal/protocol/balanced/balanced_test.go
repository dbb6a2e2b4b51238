package balanced

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestSourceRanges(t *testing.T) {
	for _, c := range []struct {
		spec               []string
		annotation, wanted string
	}{
		{nil, " ", "[] false"},
		{[]string{" 010.0.0.9/8 ", "fd00::1/64"}, "192.0.2.0/24", "[10.0.0.0/8 fd00::/64] true"},
		{nil, "192.0.2.0/24, 0.0.0.0/0", "[192.0.2.0/24 0.0.0.0/0] true"},
		{nil, "everyone", "[] true"},
	} {
		service := &corev1.Service{Spec: corev1.ServiceSpec{LoadBalancerSourceRanges: c.spec}}
		service.Annotations = map[string]string{corev1.AnnotationLoadBalancerSourceRangesKey: c.annotation}
		if got := fmt.Sprint(SourceRanges(service)); got != c.wanted {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

func TestIsOurs(t *testing.T) {
	addresses := corev1.LoadBalancerStatus{Ingress: []corev1.LoadBalancerIngress{{IP: "192.0.2.1"}}}
	marked := corev1.ServiceStatus{LoadBalancer: addresses, Conditions: []metav1.Condition{{Type: Condition}}}
	balancer := corev1.ServiceSpec{Type: corev1.ServiceTypeLoadBalancer}
	for _, c := range []struct {
		name   string
		spec   corev1.ServiceSpec
		status corev1.ServiceStatus
		want   bool
	}{
		{"new", balancer, corev1.ServiceStatus{}, true},
		{"with our addresses", balancer, marked, true},
		{"with another controller's addresses", balancer, corev1.ServiceStatus{LoadBalancer: addresses}, false},
		{"with a class", corev1.ServiceSpec{Type: balancer.Type, LoadBalancerClass: new("other")}, marked, false},
		{"a NodePort by now", corev1.ServiceSpec{Type: corev1.ServiceTypeNodePort}, marked, false},
	} {
		if got := IsOurs(&corev1.Service{Spec: c.spec, Status: c.status}); got != c.want {
			t.Errorf("%s: got %t", c.name, got)
		}
	}
}
