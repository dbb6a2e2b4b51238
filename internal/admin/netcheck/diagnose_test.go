package netcheck

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"knarr/internal/protocol/wire"
)

func nodeObject(number int) corev1.Node {
	return corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprintf("n%03d", number), Annotations: map[string]string{
			flannelPrefix + "backend-type": "vxlan",
			flannelPrefix + "public-ip":    fmt.Sprintf("192.0.2.%d", number),
			flannelPrefix + "backend-data": fmt.Sprintf(`{"VNI":1,"VtepMAC":"02:00:00:00:00:%02x"}`, number),
		}},
		Spec: corev1.NodeSpec{PodCIDRs: []string{fmt.Sprintf("10.42.%d.0/24", number)}},
		Status: corev1.NodeStatus{
			Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
		},
	}
}

// cutOff returns two nodes whose hosts answer each other while their pods do not.
func cutOff(annotations map[string]string) (a, b *node) {
	var nodes []*node
	for number := 1; number <= 2; number++ {
		object := nodeObject(number)
		for key, value := range annotations {
			object.Annotations[key] = value
		}
		n := describe(object)
		n.podIPs = map[Family]netip.Addr{ipv4: n.ends[ipv4].bridge.Next()}
		n.hosts = map[netip.Addr]wire.Answer{netip.AddrFrom4([4]byte{192, 0, 2, byte(3 - number)}): wire.Replied}
		nodes = append(nodes, n)
	}
	return nodes[0], nodes[1]
}

func TestDeadPathsAreExplained(t *testing.T) {
	const backend, data = flannelPrefix + "backend-type", flannelPrefix + "backend-data"
	for _, test := range []struct {
		want        string
		annotations map[string]string
		change      func(a, b *node)
	}{
		{want: "udp/8472 is probably blocked"},
		{want: "udp/8472 is probably blocked", annotations: map[string]string{data: `{"VNI":`}},
		{want: "udp/4789 is probably blocked", annotations: map[string]string{portsAnnotation: "udp/4789"}},
		{want: "udp/500, udp/4500, esp is probably blocked: the ipsec", annotations: map[string]string{backend: "ipsec"}},
		{want: "one layer 2 network", annotations: map[string]string{backend: "host-gw"}},
		{want: "your network plugin", annotations: map[string]string{backend: ""}},
		{want: "MAC address 02:01", annotations: map[string]string{data: `{"VtepMAC":"02:01"}`}},
		{want: "same WireGuard key", annotations: map[string]string{data: `{"PublicKey":"k"}`}},
		{want: "both nodes give 192.0.2.9", annotations: map[string]string{flannelPrefix + "public-ip": "192.0.2.9"}},
		{want: `backends: "host-gw" and "vxlan"`, change: func(_, b *node) { b.backend = "host-gw" }},
		{want: "where: into n002 (IPv4) from n001\n  cure", change: func(a, b *node) {
			a.heard = map[netip.Addr]bool{b.podIPs[ipv4]: true}
		}},
		{want: "does not forward", change: func(a, b *node) { a.hosts[b.ends[ipv4].bridge] = wire.Replied }},
		{want: "192.0.2.2 answers neither ping nor TCP, so it is probably behind NAT", change: func(a, b *node) {
			a.hosts[b.ends[ipv4].host] = wire.Silent
		}},
		{want: "cannot reach each other at all", change: func(a, b *node) {
			a.hosts[b.ends[ipv4].host], b.hosts[a.ends[ipv4].host] = wire.Silent, wire.Silent
		}},
		{want: "no IPv6 address here, unlike on other nodes\n  where: n002", change: func(a, _ *node) {
			a.podIPs[ipv6] = netip.MustParseAddr("fd00::2")
		}},
	} {
		a, b := cutOff(test.annotations)
		if test.change != nil {
			test.change(a, b)
		}
		var text strings.Builder
		err := diagnose([]*node{a, b}, clusterDNS{}).WriteText(&text)
		if err != nil || !strings.Contains(text.String(), test.want) {
			t.Errorf("want %q, got error %v and:\n%s", test.want, err, &text)
		}
	}
}

func TestOnlyHealthyPathsPass(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	flip := func() bool { return random.IntN(3) > 0 }
	for range 2000 {
		a, b := cutOff(nil)
		healthy := true
		for _, p := range pairs([]*node{a, b}) {
			path := wire.Path{TCP: flip(), UDP: flip(), MTU: 1400, AssumedMTU: 1400 + 50*random.IntN(2)}
			p.from.results.Pods = map[netip.Addr]wire.Path{p.to.podIPs[ipv4]: path}
			p.to.heard = map[netip.Addr]bool{p.from.podIPs[ipv4]: flip()}
			healthy = healthy && path.TCP && path.UDP && path.MTU == path.AssumedMTU
		}
		if report := diagnose([]*node{a, b}, clusterDNS{}); healthy != (len(report.Problems) == 0) {
			t.Fatalf("%+v", report)
		}
	}
}

func TestDNSFailuresAreExplained(t *testing.T) {
	service, pods := []string{"10.43.0.10"}, []netip.Addr{netip.MustParseAddr("10.42.0.2")}
	silent := []wire.Lookup{{Server: service[0], Error: "no answer"}}
	running := clusterDNS{addresses: service, pods: pods}
	for want, got := range map[string]*Problem{
		"no Service":              clusterDNS{}.explain(wire.Results{DNS: silent}),
		"no ready pod":            clusterDNS{addresses: service}.explain(wire.Results{DNS: silent}),
		"is not the Service":      clusterDNS{addresses: []string{"10.43.0.53"}}.explain(wire.Results{DNS: silent}),
		"cannot be reached":       running.explain(wire.Results{DNS: silent}),
		"not through its Service": running.explain(wire.Results{DNS: silent, DNSPodAnswers: true}),
		"answers NXDOMAIN": clusterDNS{}.explain(wire.Results{
			DNS: []wire.Lookup{{Server: service[0], Answered: true, Error: "NXDOMAIN"}},
		}),
	} {
		if got == nil || !strings.Contains(got.Cause, want) {
			t.Errorf("want %q, got %+v", want, got)
		}
	}
}

func TestLargeClustersAreSampled(t *testing.T) {
	var all []corev1.Node
	var names []string
	for number := range 100 {
		all, names = append(all, nodeObject(number)), append(names, nodeObject(number).Name)
		chosen, err := choose(all, nil)
		distinct := slices.CompactFunc(chosen, func(a, b *node) bool { return a.name == b.name })
		if err != nil || len(distinct) != min(len(all), MaxNodes) {
			t.Fatalf("%d distinct nodes of %d, error %v", len(distinct), len(all), err)
		}
		if _, err := choose(all, names); (err != nil) != (len(names) > MaxNodes) {
			t.Fatalf("%d names: error %v", len(names), err)
		}
	}
}
