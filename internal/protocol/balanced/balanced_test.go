package balanced

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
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
