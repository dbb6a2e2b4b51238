package routes

import (
	"net/netip"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	listers "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"

	"knarr/pkg/daemons/config"
)

func TestWhoIsKnownByAddress(t *testing.T) {
	nodes := cache.NewIndexer(cache.MetaNamespaceKeyFunc, nil)
	err := nodes.Add(&corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: "agent"},
		Spec:       corev1.NodeSpec{PodCIDRs: []string{"10.42.1.0/24", "fd00:42:0:1::/64"}},
		Status: corev1.NodeStatus{Addresses: []corev1.NodeAddress{
			{Type: corev1.NodeInternalIP, Address: "192.0.2.2"}, {Type: corev1.NodeExternalIP, Address: "203.0.113.2"},
		}},
	})
	if err != nil {
		t.Fatal(err)
	}
	known := func(backend string, rootless bool) insiders {
		control := &config.Control{}
		control.FlannelBackend, control.ClusterIPRanges = backend, []netip.Prefix{netip.MustParsePrefix("10.42.0.0/16")}
		return newInsiders(control, &config.Agent{Rootless: rootless}, listers.NewNodeLister(nodes))
	}
	usual, rootless, ownCNI := known(config.FlannelBackendVXLAN, false), known(config.FlannelBackendVXLAN,
		true), known(config.FlannelBackendNone, false)
	// The answers are for the usual server, a rootless one, and one with another CNI.
	for address, want := range map[string][3]bool{
		"127.0.0.1":      {true, false, true},
		"::1":            {true, false, true},
		"192.0.2.2":      {true, false, true},
		"10.42.1.7":      {true, true, true},
		"fd00:42:0:1::7": {true, true, true},
		"10.42.9.7":      {false, false, true},
		"192.0.2.3":      {},
		"203.0.113.2":    {},
	} {
		addr := netip.MustParseAddr(address)
		if got := [3]bool{usual.contains(addr), rootless.contains(addr), ownCNI.contains(addr)}; got != want {
			t.Errorf("%s: got %v, want %v", address, got, want)
		}
	}
}
