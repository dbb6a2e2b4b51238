package flannel

import (
	"fmt"
	"log/slog"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/flannel-io/flannel/pkg/lease"
	"github.com/flannel-io/flannel/pkg/subnet"
	corev1 "k8s.io/api/core/v1"

	"knarr/internal/base/wakeup"
)

func vxlanNode(name, subnet, public, mac string) *corev1.Node {
	node := &corev1.Node{Spec: corev1.NodeSpec{PodCIDRs: []string{subnet}}}
	node.Name, node.Annotations = name, map[string]string{
		backendAnnotation:                 vxlan,
		annotationPrefix + "public-ip":    public,
		annotationPrefix + "backend-data": fmt.Sprintf(`{"VNI":1,"VtepMAC":%q}`, mac),
	}
	return node
}

func TestWhichNodesArePeers(t *testing.T) {
	const subnet, public, mac = "10.42.2.0/24", "192.0.2.2", "02:00:00:00:00:02"
	older := vxlanNode("older", "10.42.1.0/24", "192.0.2.1", "02:00:00:00:00:01")
	otherBackend := vxlanNode("n", subnet, public, mac)
	otherBackend.Annotations[backendAnnotation] = wireguard
	for _, c := range []struct {
		name    string
		node    *corev1.Node
		isPeer  bool
		warning string
	}{
		{"usable", vxlanNode("n", subnet, public, mac), true, ""},
		{"not announced yet", &corev1.Node{}, false, ""},
		{"outside the range", vxlanNode("n", "10.99.0.0/24", public, mac), false, ""},
		{"a loopback address", vxlanNode("n", subnet, "127.0.0.1", mac), false, ""},
		{"an address of the other family", vxlanNode("n", subnet, "2001:db8::2", mac), false, ""},
		{"a multicast MAC address", vxlanNode("n", subnet, public, "01:00:5e:00:00:01"), false, ""},
		{"no MAC address", vxlanNode("n", subnet, public, ""), false, ""},
		{
			"a clone", vxlanNode("n", subnet, public, "02:00:00:00:00:01"), false,
			"the pods of node n are out of reach: it has the key or MAC address of the older node older; " +
				"delete that Node if its host is gone",
		},
		{
			"another backend", otherBackend, false,
			`the pods of node n are out of reach while its backend is "wireguard" and this node's is vxlan`,
		},
	} {
		n := &Network{plan: planFor(t, vxlan), log: slog.New(slog.DiscardHandler)}
		peers := n.peersAmong([]*corev1.Node{older, c.node})
		warning := strings.Join(slices.Collect(maps.Keys(n.warned)), "\n")
		if (len(peers) == 2) != c.isPeer || warning != c.warning {
			t.Errorf("%s: got %v and %q", c.name, peers, warning)
		}
	}
}

func TestTheBackendHearsOfChangedPeers(t *testing.T) {
	at := func(public string) []peer {
		return []peer{{"n", []end{{subnet: netip.MustParsePrefix("10.42.2.0/24"), public: netip.MustParseAddr(public)}}}}
	}
	for _, c := range []struct {
		name, backend string
		now           []peer
		installed     bool
		want          []string
	}{
		{"unchanged", hostGW, at("192.0.2.2"), true, nil},
		{"its route was deleted", hostGW, at("192.0.2.2"), false, []string{"add 192.0.2.2"}},
		{"moved", hostGW, at("192.0.2.3"), true, []string{"remove 192.0.2.2", "add 192.0.2.3"}},
		{"gone", hostGW, nil, true, []string{"remove 192.0.2.2"}},
		{"moved, with vxlan", vxlan, at("192.0.2.3"), true, []string{"add 192.0.2.3"}},
	} {
		s := &session{knownPeers: map[string]peer{"n": at("192.0.2.2")[0]}}
		s.leases = &leases{config: &subnet.Config{BackendType: c.backend}, more: wakeup.New()}
		s.follow(c.now, func(peer) bool { return c.installed })
		var got []string
		for _, event := range s.leases.pending {
			verb := map[lease.EventType]string{lease.EventAdded: "add ", lease.EventRemoved: "remove "}[event.Type]
			got = append(got, verb+event.Lease.Attrs.PublicIP.String())
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: got %q", c.name, got)
		}
	}
}
