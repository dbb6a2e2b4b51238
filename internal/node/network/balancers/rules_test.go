package balancers

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"

	"knarr/pkg/daemons/config"
)

func TestForwardingRules(t *testing.T) {
	const except = "127.0.0.0/8 169.254.0.0/16 192.0.2.1/32"
	for _, c := range []struct {
		name   string
		change func(*corev1.ServiceSpec)
		held   hostSocket
		// want has the clients, the masqueraded clients, and the addresses that are left out.
		want string
	}{
		{name: "plain", want: "[0.0.0.0/0] 0.0.0.0/0 [" + except + "]"},
		{
			name:   "the Local policy keeps clients' addresses",
			change: func(s *corev1.ServiceSpec) { s.ExternalTrafficPolicy = corev1.ServiceExternalTrafficPolicyLocal },
			want:   "[0.0.0.0/0] 10.42.0.0/16 [" + except + "]",
		},
		{
			name:   "source ranges",
			change: func(s *corev1.ServiceSpec) { s.LoadBalancerSourceRanges = []string{"10.0.0.0/8", "fd00::/8"} },
			want:   "[10.0.0.0/8] 0.0.0.0/0 [" + except + "]",
		},
		{
			name:   "source ranges of the other family admit nobody",
			change: func(s *corev1.ServiceSpec) { s.LoadBalancerSourceRanges = []string{"fd00::/8"} },
			want:   "[] 0.0.0.0/0 [" + except + "]",
		},
		{
			name: "a program has the port on one address",
			held: hostSocket{netip.MustParseAddr("203.0.113.1"), "80/TCP"},
			want: "[0.0.0.0/0] 0.0.0.0/0 [" + except + " 203.0.113.1/32]",
		},
		{
			name: "a program has it in another protocol",
			held: hostSocket{netip.MustParseAddr("203.0.113.1"), "80/UDP"},
			want: "[0.0.0.0/0] 0.0.0.0/0 [" + except + "]",
		},
	} {
		service := balancer(80)
		if c.change != nil {
			c.change(&service.Spec)
		}
		f := onNode().forward(portsOf(service)[0], nil, map[hostSocket]bool{c.held: true})
		got := fmt.Sprintf("%s %d %v %v %v %v", f.Protocol, f.Port, f.To, f.From, f.Masquerade, f.Except)
		if got != "tcp 80 [0.0.0.0/0] "+c.want {
			t.Errorf("%s: got %s", c.name, got)
		}
	}
}

func onNode() *otherAddresses {
	agent := &config.Agent{
		NodeIPs: []netip.Addr{netip.MustParseAddr("192.0.2.1")}, ClusterCIDRs: prefixes("10.42.0.0/16", "fd42::/56"),
	}
	return &otherAddresses{agent: agent, allowed: prefixes("0.0.0.0/0", "127.0.0.0/8", "::/0")}
}

func TestSessionAffinityKeepsOneEndpoint(t *testing.T) {
	o, service := onNode(), balancer(80)
	service.Spec.SessionAffinity = corev1.ServiceAffinityClientIP
	for _, step := range []struct{ endpoints, want string }{
		{"10.42.0.3 10.42.0.4", "[10.42.0.3:8080]"},
		{"10.42.0.2 10.42.0.3", "[10.42.0.3:8080]"},
		{"10.42.0.2 10.42.0.4", "[10.42.0.2:8080]"},
		{"", ""},
	} {
		slice := &discoveryv1.EndpointSlice{Ports: []discoveryv1.EndpointPort{{Port: new(int32(8080))}}}
		slice.Labels = map[string]string{discoveryv1.LabelServiceName: "web"}
		for address := range strings.FieldsSeq(step.endpoints) {
			slice.Endpoints = append(slice.Endpoints, discoveryv1.Endpoint{Addresses: []string{address}})
		}
		var got string
		for _, f := range o.toEndpoints(portsOf(service), []*discoveryv1.EndpointSlice{slice}, nil) {
			got += fmt.Sprint(f.Targets)
		}
		if got != step.want {
			t.Errorf("with %s: got %s", step.endpoints, got)
		}
	}
}

func TestOnlyNodePortsWithSourceRangesAreRestricted(t *testing.T) {
	restricted := balancer(80)
	restricted.Spec.LoadBalancerSourceRanges = []string{"10.0.0.0/8"}
	restricted.Spec.Ports = append(restricted.Spec.Ports,
		corev1.ServicePort{Port: 53, NodePort: 30053, Protocol: corev1.ProtocolUDP}, corev1.ServicePort{Port: 81})
	got := fmt.Sprint(restrictedPorts([]*corev1.Service{balancer(443), restricted}))
	if got != "[{udp 30053 [10.0.0.0/8]} {tcp 30080 [10.0.0.0/8]}]" {
		t.Errorf("got %s", got)
	}
}

func TestSSHPorts(t *testing.T) {
	for settings, want := range map[string][]int{
		"":                            {22},
		"#Port 2222":                  {22},
		"Port 2222\r\n port=\"2223\"": {2222, 2223},
		"ListenAddress 0.0.0.0":       {22},
		"ListenAddress [::1]:2224":    {22, 2224},
	} {
		if got := sshPorts(settings); !slices.Equal(got, want) {
			t.Errorf("%q: got %v", settings, got)
		}
	}
}
