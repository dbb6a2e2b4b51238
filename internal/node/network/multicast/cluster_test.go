package multicast

import (
	"encoding/json"
	"net/netip"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"knarr/internal/base/args"
	"knarr/pkg/daemons/config"
)

func TestANoticeSaysOnlyWhatANodeMay(t *testing.T) {
	for text, want := range map[string]string{
		`{"groups":["239.1.2.3","224.0.0.251","239.1.2.3"],"addresses":["192.0.2.1"]}`: "224.0.0.251,239.1.2.3 192.0.2.1",

		`{"groups":["224.0.0.9","192.0.2.1","ff02::fb","::ffff:239.1.2.3",""]}`: " ",
		`{"addresses":["239.1.2.3","fe80::1%x } drop","0.0.0.0",""]}`:           " ",
		`{"groups":["239.1.2.3"],"addresses":["192.0.2.1 } drop"]}`:             " ",
		"": " ",
	} {
		if n := parseNotice(text); args.List(n.Groups)+" "+args.List(n.Addresses) != want {
			t.Errorf("%s: got %v", text, n)
		}
	}
	var large notice
	for i := range 2000 {
		large.Groups = append(large.Groups, netip.AddrFrom4([4]byte{239, 1, byte(i >> 8), byte(i)}))
		large.Addresses = append(large.Addresses, netip.AddrFrom4([4]byte{10, 1, byte(i >> 8), byte(i)}))
	}
	text, err := json.Marshal(large)
	n := parseNotice(string(text))
	if err != nil || len(n.Groups) != maxNodeGroups || len(n.Addresses) != config.MaxMulticastInterfaces {
		t.Errorf("kept %d groups and %d addresses (%v)", len(n.Groups), len(n.Addresses), err)
	}
}

func TestJoinsLeaveTheRulesAlone(t *testing.T) {
	pods := netip.MustParsePrefix("10.42.0.0/16")
	rulesWith := func(annotation string) string {
		nodes := cache.NewStore(cache.MetaNamespaceKeyFunc)
		for name, subnets := range map[string][]string{
			"own": {"fd00:42::/64", "10.42.0.0/24"}, "peer": {"10.42.1.0/24"}, "new": nil, "foreign": {"10.99.0.0/24"},
		} {
			meta := metav1.ObjectMeta{Name: name, Annotations: map[string]string{noticeAnnotation: annotation}}
			if err := nodes.Add(&corev1.Node{ObjectMeta: meta, Spec: corev1.NodeSpec{PodCIDRs: subnets}}); err != nil {
				t.Fatal(err)
			}
		}
		c := clusterOf("own", pods, nodes)
		if c.Own.tunnelEnd() != address("10.42.0.1") || len(c.Peers) != 1 || c.Peers[0].tunnelEnd() != address("10.42.1.1") {
			t.Fatalf("got %v", c)
		}
		return plan{cluster: c, pods: pods, lans: []lan{{2, netip.MustParsePrefix("192.0.2.1/24")}}}.nft()
	}
	if rulesWith("{}") != rulesWith(`{"groups":["239.1.2.3"]}`) {
		t.Error("a join changes the rules, whose replacement can lose or double a packet")
	}
	if rulesWith("{}") == rulesWith(`{"addresses":["192.0.2.2"]}`) {
		t.Error("the rules do not know the other node's address")
	}
}

func TestAnEncryptedNetworkHasNoLANUnlessOneIsNamed(t *testing.T) {
	for _, c := range []struct {
		node config.Node
		want int
	}{
		{config.Node{FlannelBackend: config.FlannelBackendWireguard}, 0},
		{config.Node{FlannelBackend: config.FlannelBackendIPSEC}, 0},
		{config.Node{FlannelBackend: config.FlannelBackendVXLAN, FlannelConfOverride: true}, 0},
		{config.Node{FlannelBackend: config.FlannelBackendVXLAN, MulticastInterfaces: []string{"none"}}, 0},
		{config.Node{FlannelBackend: config.FlannelBackendWireguard, MulticastInterfaces: []string{"eth1"}}, 1},
	} {
		if names, err := newLANs(nil, &c.node, netip.Prefix{}).names(); err != nil || len(names) != c.want {
			t.Errorf("%s with %q: got %q (%v)", c.node.FlannelBackend, c.node.MulticastInterfaces, names, err)
		}
	}
}
