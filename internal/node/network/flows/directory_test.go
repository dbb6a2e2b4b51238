package flows

import (
	"fmt"
	"net/netip"
	"slices"
	"testing"
	"time"

	"knarr/internal/node/network/netpol"
	"knarr/internal/protocol/flow"
)

func TestNamesAndWhoExports(t *testing.T) {
	for _, c := range []struct{ from, asked, to, want string }{
		{"10.42.0.2:1", "10.43.0.9:80", "10.42.1.3:81", "shop/a > shop/b [shop/web http] local exported"},
		{"10.42.1.3:1", "10.42.0.2:81", "10.42.0.2:81", "shop/b > shop/a [ ]"},
		{"10.42.0.1:1", "10.42.0.2:81", "10.42.0.2:81", "here > shop/a [ ] local exported"},
		{"10.42.1.0:1", "10.42.0.2:81", "10.42.0.2:81", "there > shop/a [ ]"},
		{"192.0.2.2:1", "10.42.0.2:81", "10.42.0.2:81", "there > shop/a [ ]"},
		{"192.0.2.2:1", "192.0.2.1:30080", "10.42.0.2:81", "there > shop/a [shop/web http] exported"},
		{"192.0.2.7:1", "192.0.2.1:8080", "10.42.0.2:81", " > shop/a [ ] exported"},
		{"10.42.0.2:1", "192.0.2.7:30080", "192.0.2.7:30080", "shop/a >  [ ] local exported"},
		{"192.0.2.1:1", "10.43.0.9:80", "192.0.2.2:81", "here > there [shop/web http] local exported"},
		{"[fd42::7]:1", "[2001:db8::1]:53", "[2001:db8::1]:53", " >  [ ] local exported"},
		{"192.0.2.7:1", "192.0.2.1:22", "192.0.2.1:22", ""},
	} {
		n := newNode(t)
		n.addPod("a", "here", "10.42.0.2")
		n.addPod("b", "there", "10.42.1.3")
		n.connect(c.from, c.asked, c.to)
		n.pollAfter(time.Minute)
		var got string
		for s := range n.sightings {
			got = fmt.Sprintf("%s > %s [%s %s]",
				s.Source.Pod+s.Source.Node, s.Destination.Pod+s.Destination.Node, s.Service, s.ServicePort)
			if s.Local {
				got += " local"
			}
		}
		if len(n.records) > 0 {
			got += " exported"
		}
		if got != c.want {
			t.Errorf("%s to %s: got %q, want %q", c.from, c.asked, got, c.want)
		}
	}
}

func TestAConnectionKeepsThePodOfItsTime(t *testing.T) {
	n := newNode(t)
	connect := func(port int) {
		n.now = n.now.Add(10 * time.Second)
		n.connect(fmt.Sprint("10.42.1.3:", port), "10.42.0.2:80", "10.42.0.2:80")
		n.now = n.now.Add(time.Second)
	}
	connect(0)
	n.now = n.now.Add(10 * time.Second)
	first := n.addPod("first", "there", "10.42.1.3")
	connect(1)
	// The API still has the first pod.
	second := n.addPod("second", "there", "10.42.1.3")
	connect(2)
	n.pods.OnDelete(first)
	n.pods.OnDelete(second)
	// The third pod's address shows after its first packet, and after a poll.
	connect(3)
	n.pollAfter(time.Second)
	n.addPod("third", "there", "10.42.1.3")
	n.pollAfter(time.Second)
	n.pollAfter(time.Hour)
	got := make([]string, 4)
	for s := range n.sightings {
		got[s.Source.Port] = s.Source.Pod
	}
	if !slices.Equal(got, []string{"", "shop/first", "shop/second", "shop/third"}) {
		t.Errorf("got %q", got)
	}
	if kept := n.names.pods.byAddress[netip.MustParseAddr("10.42.1.3")]; len(kept) != 1 {
		t.Errorf("it remembers %v", kept)
	}
}

func TestDeniedPacketsAddUpUnderTheirPod(t *testing.T) {
	n := newNode(t)
	packet := netpol.Denial{
		Denial: flow.Denial{Direction: "ingress"}, Protocol: flow.UDP, Bytes: 50,
		From: netip.MustParseAddrPort("10.42.1.3:1"), To: netip.MustParseAddrPort("10.42.0.2:53"),
	}
	first := n.addPod("first", "there", "10.42.1.3")
	n.deny(packet, n.now)
	n.deny(packet, n.now)
	n.pods.OnDelete(first)
	n.addPod("second", "there", "10.42.1.3")
	n.deny(packet, n.now)
	n.pollAfter(time.Minute)
	var got []string
	for _, r := range n.records {
		got = append(got, fmt.Sprint(r.From.Pod, r.Counts, r.Denied))
	}
	slices.Sort(got)
	if !slices.Equal(got, []string{"shop/first{2 100} true", "shop/second{1 50} true"}) {
		t.Errorf("got %q", got)
	}
}

// With host-gw, another node reaches this node's pods from its own address, and exports that connection itself.
func TestASourceThatMayBeANodeWaitsForTheListOfNodes(t *testing.T) {
	n := newNode(t)
	there, _, err := n.names.nodes.GetByKey("there")
	n.must(err)
	n.must(n.names.nodes.Delete(there))
	n.names.synced = func() bool { return false }
	n.connect("192.0.2.2:1", "10.42.0.2:81", "10.42.0.2:81")
	n.connect("192.0.2.7:1", "10.42.0.2:81", "10.42.0.2:81")
	n.pollAfter(time.Minute)
	n.must(n.names.nodes.Add(there))
	n.names.synced = func() bool { return true }
	n.pollAfter(time.Minute)
	if got := n.exportedBytes(); got != 300 || n.records[0].From.IP.String() != "192.0.2.7" {
		t.Errorf("%d bytes were exported, in %v", got, n.records)
	}
}
