package podports

import (
	"errors"
	"fmt"
	"net/netip"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/types"

	"knarr/internal/base/atomicfile"
	"knarr/internal/node/network/localpods"
	"knarr/pkg/daemons/config"
)

// sockets stands for the host's ports.
type sockets map[int]bool

func (s sockets) reserve(_ string, port int) (func(), error) {
	if s[port] {
		return nil, errors.New("in use")
	}
	s[port] = true
	return func() { delete(s, port) }, nil
}

func newAllocator(last int, host sockets, saved ledger) *allocator {
	a := &allocator{ports: config.PortRange{First: 1, Last: last}, reserve: host.reserve}
	a.resume(saved)
	return a
}

// settled returns each pod's name with its port, or with a question mark.
func settled(a *allocator, pods string, ofOthers map[int]bool) string {
	var wants []want
	for _, pod := range strings.Fields(pods) {
		wants = append(wants, want{target: target{types.UID(pod), "tcp", 80}})
	}
	unserved := a.settle(wants, ofOthers)
	var got []string
	for _, one := range a.Leases {
		got = append(got, fmt.Sprintf("%s%d", one.UID, one.NodePort))
	}
	for _, one := range unserved {
		got = append(got, string(one.UID)+"?")
	}
	return strings.Join(got, " ")
}

func TestAllocation(t *testing.T) {
	host := sockets{2: true}
	a := newAllocator(5, host, ledger{})
	for _, step := range []struct {
		name, pods string
		hostPort   int
		want       string
	}{
		{"the host's port is left out", "a b", 0, "a1 b3"},
		{"a freed port is used last", "b c", 0, "b3 c4"},
		{"the range fills up", "b c d e f", 0, "b3 c4 d5 e1 f?"},
		{"an older pod takes none away", "z b c d e f", 0, "b3 c4 d5 e1 z? f?"},
		{"a waiting pod gets a freed port", "b d e f", 0, "b3 d5 e1 f4"},
		{"a host port makes a pod move", "b d e", 3, "b4 d5 e1"},
		{"all end", "", 0, ""},
	} {
		if got := settled(a, step.pods, map[int]bool{step.hostPort: true}); got != step.want {
			t.Errorf("%s: got %s, want %s", step.name, got, step.want)
		}
		if len(host) != len(a.Leases)+1 {
			t.Errorf("%s: the reserved ports are %v", step.name, host)
		}
	}
}

func TestPortsOutlastARestart(t *testing.T) {
	first, path := newAllocator(9, sockets{}, ledger{}), filepath.Join(t.TempDir(), "ledger")
	settled(first, "x a b c", nil)
	settled(first, "a b c", nil)
	if err := atomicfile.WriteJSON(path, first.ledger); err != nil {
		t.Fatal(err)
	}
	saved, _ := atomicfile.ReadJSON[ledger](path)
	for name, c := range map[string]struct {
		after *allocator
		want  string
	}{
		"as before":              {newAllocator(9, sockets{}, saved), "n5 c4 b3 a2"},
		"the host has taken one": {newAllocator(9, sockets{3: true}, saved), "n5 c4 b6 a2"},
		"a smaller range":        {newAllocator(3, sockets{}, saved), "n1 b3 a2 c?"},
	} {
		if got := settled(c.after, "n c b a", nil); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func TestAPortLeadsOnlyToItsOwnPod(t *testing.T) {
	name, address := types.NamespacedName{Namespace: "shop", Name: "web"}, netip.MustParseAddr("10.42.0.2")
	l := ledger{Leases: []lease{{want{
		target: target{"1", "tcp", 80}, Pod: name, RuntimeUID: "1", Addresses: []netip.Addr{address},
	}, 61000}}}
	nodeIPs := []netip.Addr{netip.MustParseAddr("2001:db8::1"), netip.MustParseAddr("192.0.2.1")}
	for _, c := range []struct {
		name  string
		owner localpods.Pod
		want  int
	}{
		{"the pod", localpods.Pod{NamespacedName: name, UID: "1"}, 1},
		{"the pod under cri-dockerd", localpods.Pod{NamespacedName: name}, 1},
		{"its successor", localpods.Pod{NamespacedName: name, UID: "2"}, 0},
		{"another", localpods.Pod{NamespacedName: types.NamespacedName{Namespace: "bank", Name: "web"}}, 0},
		{"nobody", localpods.Pod{}, 0},
	} {
		if got := l.forwards(nodeIPs, ownedIn(localpods.ByAddress{address: c.owner})); len(got) != c.want {
			t.Errorf("%s has the address: got %v", c.name, got)
		}
	}
}
