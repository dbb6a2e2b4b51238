package flows

import (
	"net/netip"
	"path/filepath"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	"knarr/internal/node/network/conntrack"
	"knarr/internal/node/network/ipfix"
	"knarr/internal/protocol/flow"
	"knarr/pkg/daemons/config"
)

// node is the node "here", with a kernel's table and a clock that the test moves.
type node struct {
	*tracker
	t       *testing.T
	now     time.Time
	table   []*conntrack.Entry
	pods    cache.ResourceEventHandler
	ledger  string
	full    bool
	records []ipfix.Record
	nextID  uint32
}

func newNode(t *testing.T) *node {
	d := &directory{
		self: "here", pods: newTenants(), synced: func() bool { return true },
		podRanges:     []netip.Prefix{netip.MustParsePrefix("10.42.0.0/16"), netip.MustParsePrefix("fd42::/56")},
		serviceRanges: []netip.Prefix{netip.MustParsePrefix("10.43.0.0/16")},
		services:      cache.NewIndexer(cache.MetaNamespaceKeyFunc, serviceIndex()),
		nodes:         cache.NewIndexer(cache.MetaNamespaceKeyFunc, nodeIndex()),
	}
	n := &node{tracker: &tracker{names: d}, t: t, now: time.Unix(1e9, 0), ledger: filepath.Join(t.TempDir(), "ledger")}
	for name, addresses := range map[string][]string{
		"here": {"192.0.2.1", "10.42.0.0/24", "fd42::/64"}, "there": {"192.0.2.2", "10.42.1.0/24"},
	} {
		object := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.NodeSpec{PodCIDRs: addresses[1:]}}
		object.Status.Addresses = []corev1.NodeAddress{{Address: addresses[0]}}
		n.must(d.nodes.Add(object))
	}
	n.must(d.services.Add(&corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web", CreationTimestamp: metav1.NewTime(n.now)},
		Spec: corev1.ServiceSpec{
			ClusterIPs: []string{"10.43.0.9"},
			Ports:      []corev1.ServicePort{{Name: "http", Protocol: corev1.ProtocolTCP, Port: 80, NodePort: 30080}},
		},
	}))
	n.pods = d.podHandler(func() time.Time { return n.now })
	n.restart()
	return n
}

func (n *node) must(err error) {
	n.t.Helper()
	if err != nil {
		n.t.Fatal(err)
	}
}

func (n *node) Offer(records []ipfix.Record) bool {
	if !n.full {
		n.records = append(n.records, records...)
	}
	return !n.full
}

func (n *node) Flush() {}

func (n *node) restart() {
	n.tracker = newTracker(n.names)
	n.export = newExport(config.FlowOptions{ActiveTimeout: time.Minute, IdleTimeout: 15 * time.Second}, n, n.ledger)
	n.pollAfter(time.Second)
}

func (n *node) pollAfter(delay time.Duration) (untracked int) {
	n.now = n.now.Add(delay)
	untracked, err := n.poll(func(visit func(*conntrack.Entry)) error {
		for _, entry := range n.table {
			visit(entry)
		}
		return nil
	}, n.now)
	n.must(err)
	n.must(n.export.sendDue(n.tracker, n.now))
	return untracked
}

func (n *node) addPod(name, on, address string) *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{
		Namespace: "shop", Name: name, UID: types.UID(name), CreationTimestamp: metav1.NewTime(n.now),
	}}
	pod.Spec.NodeName, pod.Status.PodIPs = on, []corev1.PodIP{{IP: address}}
	n.pods.OnAdd(pod, false)
	return pod
}

// connect puts a connection into the table, which was sent to asked and reached to.
func (n *node) connect(from, asked, to string) *conntrack.Entry {
	at := netip.MustParseAddrPort
	n.nextID, n.now = n.nextID+1, n.now.Add(time.Microsecond)
	entry := &conntrack.Entry{
		ID: n.nextID, Start: n.now.UnixNano(), Protocol: flow.TCP, Answered: true,
		Original: conntrack.Tuple{From: at(from), To: at(asked)}, Reply: conntrack.Tuple{From: at(to), To: at(from)},
	}
	talk(entry, 100)
	n.table = append(n.table, entry)
	return entry
}

func talk(entry *conntrack.Entry, bytes uint64) {
	entry.Sent = entry.Sent.Plus(flow.Counts{Packets: 1, Bytes: bytes})
	entry.Received = entry.Received.Plus(flow.Counts{Packets: 1, Bytes: 2 * bytes})
}

func (n *node) exportedBytes() (total uint64) {
	for _, record := range n.records {
		total += record.Bytes
	}
	return total
}
