package egress

import (
	"net/netip"
	"reflect"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"knarr/internal/node/network/egress/datapath"
	"knarr/internal/node/network/localpods"
	knarrv1 "knarr/pkg/apis/knarr/v1"
)

// heldBy is a table of holders, seen from a host that has none of the addresses.
type heldBy map[string]string

func (h heldBy) Holder(address netip.Addr) string { return h[address.String()] }
func (h heldBy) Holds(netip.Addr) bool            { return false }

func egressOf(name string, age time.Duration, id uint16, app string, addresses ...string) *knarrv1.Egress {
	egress := &knarrv1.Egress{Status: knarrv1.EgressStatus{ID: id}}
	egress.Name, egress.CreationTimestamp.Time = name, time.Unix(0, 0).Add(-age)
	egress.Spec.NamespaceSelector.MatchLabels = map[string]string{"team": "a"}
	egress.Spec.PodSelector.MatchLabels = map[string]string{"app": app}
	for _, address := range addresses {
		egress.Status.Addresses = append(egress.Status.Addresses, knarrv1.EgressAddress{Address: address})
	}
	return egress
}

func TestWhichEgressAPodGets(t *testing.T) {
	v := view{
		holders: heldBy{}, attached: localpods.ByAddress{},
		egresses: []*knarrv1.Egress{
			egressOf("a-newer", 0, 1, "mail"), egressOf("older", time.Hour, 2, "mail"),
			egressOf("unnumbered", 0, 0, "web"), egressOf("twin", 0, 2, "db"), egressOf("invalid", time.Hour, 3, "a b"),
		},
		namespaces: []metav1.Object{
			&metav1.ObjectMeta{Name: "a", Labels: map[string]string{"team": "a"}}, &metav1.ObjectMeta{Name: "b"},
		},
	}
	const held = -1
	address, want := netip.MustParseAddr("10.42.0.1"), map[netip.Addr]uint16{}
	for name, c := range map[string]struct {
		namespace, app string
		uid            types.UID
		want           int
	}{
		"the oldest counts":     {"a", "mail", "uid", 2},
		"under cri-dockerd":     {"a", "mail", "", 2},
		"other labels":          {"a", "other", "uid", datapath.Unselected},
		"another namespace":     {"b", "mail", "uid", datapath.Unselected},
		"no ID yet":             {"a", "web", "uid", datapath.Blocked},
		"another's ID":          {"a", "db", "uid", datapath.Blocked},
		"an unknown namespace":  {"c", "other", "uid", held},
		"a new pod of the name": {"a", "other", "newer", held},
	} {
		address = address.Next()
		v.pods = append(v.pods, &metav1.ObjectMeta{
			Namespace: c.namespace, Name: name, UID: "uid", Labels: map[string]string{"app": c.app},
		})
		id := types.NamespacedName{Namespace: c.namespace, Name: name}
		v.attached[address] = localpods.Pod{NamespacedName: id, UID: c.uid}
		if c.want != held {
			want[address] = uint16(c.want)
		}
	}
	if got := v.fill(datapath.Plan{}).Pods; !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v, for %v", got, want, v.attached)
	}
}

func TestTrafficGoesOnlyToAKnownPeer(t *testing.T) {
	node := func(name string, subnets ...string) *corev1.Node {
		return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.NodeSpec{PodCIDRs: subnets}}
	}
	cluster := parseRanges([]string{"fd42::/56", "10.42.0.0/16"})
	none := netip.Addr{}.String()
	for holder, want := range map[string]string{"peer": "10.42.1.1", "own": none, "new": none, "": none} {
		v := view{
			node: "own", holders: heldBy{"192.0.2.9": holder},
			egresses: []*knarrv1.Egress{egressOf("a", 0, 1, "a", "192.0.2.9")},
			nodes: []*corev1.Node{
				node("own", "fd42::/64", "10.42.0.0/24"), node("peer", "fd42:0:0:1::/64", "10.42.1.0/24"), node("new"),
			},
		}
		if got := v.fill(datapath.Plan{Cluster: cluster}).Exits[0].Sources[0]; got.Via.String() != want || got.Here {
			t.Errorf("held by %q: got %+v, want it via %s", holder, got, want)
		}
	}
}
