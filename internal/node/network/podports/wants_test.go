package podports

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

func shop() (*corev1.Pod, *corev1.Service) {
	labels := map[string]string{"app": "web"}
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web", UID: "1", Labels: labels},
		Spec: corev1.PodSpec{
			Containers: []corev1.Container{{Ports: []corev1.ContainerPort{{Name: "http", ContainerPort: 8080, Protocol: "TCP"}}}},
			InitContainers: []corev1.Container{{
				RestartPolicy: new(corev1.ContainerRestartPolicyAlways),
				Ports:         []corev1.ContainerPort{{Name: "dns", ContainerPort: 53, HostPort: 61003, Protocol: "UDP"}},
			}},
		},
		Status: corev1.PodStatus{PodIPs: []corev1.PodIP{{IP: "10.42.0.2"}, {IP: "fd00:42::2"}}},
	}
	return pod, &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web", Annotations: map[string]string{ownAnnotation: "true"}},
		Spec: corev1.ServiceSpec{
			Selector: labels, IPFamilies: []corev1.IPFamily{corev1.IPv4Protocol},
			Ports: []corev1.ServicePort{{Port: 80, Protocol: "TCP", TargetPort: intstr.FromString("http")}},
		},
	}
}

func TestWants(t *testing.T) {
	const usual = "8080/tcp[10.42.0.2]"
	addPort := func(protocol corev1.Protocol, target intstr.IntOrString) func(*corev1.Pod, *corev1.Service) {
		return func(_ *corev1.Pod, s *corev1.Service) {
			s.Spec.Ports = append(s.Spec.Ports, corev1.ServicePort{Port: 81, Protocol: protocol, TargetPort: target})
		}
	}
	for name, c := range map[string]struct {
		change        func(*corev1.Pod, *corev1.Service)
		want, problem string
	}{
		"Antrea's key": {func(_ *corev1.Pod, s *corev1.Service) {
			s.Annotations = map[string]string{antreaServiceOptIn: " True"}
		}, usual, ""},
		"opted out":         {func(_ *corev1.Pod, s *corev1.Service) { s.Annotations[ownAnnotation] = "false" }, "", ""},
		"no selector":       {func(_ *corev1.Pod, s *corev1.Service) { s.Spec.Selector = nil }, "", ""},
		"another namespace": {func(p *corev1.Pod, _ *corev1.Service) { p.Namespace = "bank" }, "", ""},
		"other labels":      {func(p *corev1.Pod, _ *corev1.Service) { p.Labels = nil }, "", ""},
		"ended":             {func(p *corev1.Pod, _ *corev1.Service) { p.Status.Phase = corev1.PodFailed }, "", ""},
		"draining":          {func(p *corev1.Pod, _ *corev1.Service) { p.DeletionTimestamp = new(metav1.Now()) }, usual, ""},
		"hostNetwork":       {func(p *corev1.Pod, _ *corev1.Service) { p.Spec.HostNetwork = true }, "", "hostNetwork"},
		"the same target":   {addPort("TCP", intstr.FromInt32(8080)), usual, ""},
		"a sidecar's port":  {addPort("UDP", intstr.FromString("dns")), "53/udp[10.42.0.2] " + usual, ""},
		"an unknown name":   {addPort("UDP", intstr.FromString("http")), usual, `a UDP port named "http"`},
		"SCTP":              {addPort("SCTP", intstr.FromInt32(9)), usual, "it is SCTP"},
		"both families": {func(_ *corev1.Pod, s *corev1.Service) {
			s.Spec.IPFamilies = append(s.Spec.IPFamilies, corev1.IPv6Protocol)
		}, "8080/tcp[10.42.0.2 fd00:42::2]", ""},
	} {
		pod, service := shop()
		c.change(pod, service)
		_, _ = trim(pod)
		_, _ = trim(service)
		wants, problems := wantsOf([]*corev1.Pod{pod}, []*corev1.Service{service})
		var got []string
		for _, w := range wants {
			got = append(got, fmt.Sprintf("%d/%s%v", w.PodPort, w.Protocol, w.Addresses))
		}
		if strings.Join(got, " ") != c.want || len(problems) != min(len(c.problem), 1) ||
			len(problems) > 0 && !strings.Contains(problems[0].message, c.problem) {
			t.Errorf("%s: got %q and %v", name, got, problems)
		}
	}
}

func TestOnePodCannotTakeTheWholeRange(t *testing.T) {
	pod, service := shop()
	for port := range int32(500) {
		service.Spec.Ports = append(service.Spec.Ports, corev1.ServicePort{Port: port + 1, Protocol: "TCP"})
	}
	wants, problems := wantsOf([]*corev1.Pod{pod}, []*corev1.Service{service})
	if len(wants) != maxPortsPerPod || len(problems) != 1 {
		t.Errorf("got %d ports and %v", len(wants), problems)
	}
}

func TestPortsOfOthers(t *testing.T) {
	pod, inner := shop()
	inner.Spec.Ports[0].Port = 61000
	balancer := &corev1.Service{Spec: corev1.ServiceSpec{
		Type: corev1.ServiceTypeLoadBalancer, Ports: []corev1.ServicePort{{Port: 61001, NodePort: 61002}},
	}}
	taken := portsOfOthers([]*corev1.Pod{pod}, []*corev1.Service{inner, balancer})
	if taken[61000] || !taken[61001] || !taken[61002] || !taken[61003] {
		t.Errorf("got %v", taken)
	}
}

func TestTheAnnotationHasAntreasForm(t *testing.T) {
	pod, service := shop()
	wants, _ := wantsOf([]*corev1.Pod{pod}, []*corev1.Service{service})
	nodeIPs := []netip.Addr{netip.MustParseAddr("192.0.2.1"), netip.MustParseAddr("2001:db8::1")}
	got, err := json.Marshal(mappingsOf([]lease{{wants[0], 61002}}, nodeIPs)[pod.UID])
	const wanted = `[{"podPort":8080,"nodeIP":"192.0.2.1","nodePort":61002,"protocol":"tcp","ipFamily":"IPv4"}]`
	if err != nil || string(got) != wanted {
		t.Errorf("got %s (%v)", got, err)
	}
}

func TestOnePodHasFewWarningsAndAlwaysTheSame(t *testing.T) {
	pod, first := shop()
	for port := range int32(500) {
		first.Spec.Ports = append(first.Spec.Ports, corev1.ServicePort{Port: port + 1, Protocol: "SCTP"})
	}
	second := first.DeepCopy()
	second.Name = "other"
	_, problems := wantsOf([]*corev1.Pod{pod}, []*corev1.Service{first, second})
	_, again := wantsOf([]*corev1.Pod{pod}, []*corev1.Service{second, first})
	if len(problems) != maxWarningsPerPod || !slices.Equal(problems, again) {
		t.Errorf("got %d warnings, and then %d", len(problems), len(again))
	}
}
