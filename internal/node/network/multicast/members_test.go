package multicast

import (
	"net/netip"
	"testing"
	"time"

	"knarr/internal/base/args"
)

func TestMembershipsEnd(t *testing.T) {
	m, start := newMembers(), time.Unix(1000, 0)
	a, b, group := address("10.42.0.2"), address("10.42.0.3"), address("239.1.2.3")
	for _, step := range []struct {
		name            string
		second          time.Duration
		pod, gone       netip.Addr
		joined          bool
		groups, queries string
		due             time.Duration
	}{
		{name: "no members", due: -1},
		{name: "a joins", pod: a, joined: true, groups: "239.1.2.3", queries: "0.0.0.0", due: 125},
		{name: "b joins", second: 1, pod: b, joined: true, groups: "239.1.2.3", due: 125},
		{name: "b blocks a source", second: 2, pod: b, groups: "239.1.2.3", queries: "239.1.2.3", due: 4},
		{name: "b answers", second: 3, pod: b, joined: true, groups: "239.1.2.3", due: 125},
		{name: "a dies", second: 10, gone: a, groups: "239.1.2.3", queries: "239.1.2.3", due: 125},
		{name: "the regular query", second: 125, groups: "239.1.2.3", queries: "0.0.0.0", due: 250},
		{name: "the next", second: 250, groups: "239.1.2.3", queries: "0.0.0.0", due: 263},
		{name: "b has been silent", second: 263, due: -1},
		{name: "a leave from no member", second: 264, pod: a, due: -1},
		{name: "a joins again", second: 265, pod: a, joined: true, groups: "239.1.2.3", due: 375},
		{name: "a leaves", second: 266, pod: a, groups: "239.1.2.3", queries: "239.1.2.3", due: 268},
		{name: "a second leave", second: 267, pod: a, groups: "239.1.2.3", queries: "239.1.2.3", due: 268},
		{name: "nobody answers", second: 268, due: -1},
	} {
		now, due := start.Add(step.second*time.Second), start.Add(step.due*time.Second)
		if step.due < 0 {
			due = time.Time{}
		}
		if step.pod.IsValid() {
			if _, err := m.hear(now, step.pod, record{group, step.joined}); err != nil {
				t.Fatal(err)
			}
		}
		groups, queries := m.review(now, func(pod netip.Addr) bool { return pod != step.gone })
		if args.List(groups) != step.groups || args.List(queries) != step.queries || !m.nextDue().Equal(due) {
			t.Errorf("%s: groups %v, queries %v, due after %v", step.name, groups, queries, m.nextDue().Sub(start))
		}
	}
}

func TestLimitsOnGroups(t *testing.T) {
	m, now := newMembers(), time.Now()
	join := func(pod, group int) bool {
		_, err := m.hear(now, netip.AddrFrom4([4]byte{10, 42, 0, byte(pod)}),
			record{netip.AddrFrom4([4]byte{239, 1, byte(group >> 8), byte(group)}), true})
		return err == nil
	}
	for group := range maxNodeGroups {
		if !join(group/maxPodGroups, group) {
			t.Fatalf("group %d was refused", group)
		}
	}
	for name, c := range map[string]struct{ got, want bool }{
		"a full pod's answer":             {join(0, 0), true},
		"a full pod's next group":         {join(0, maxPodGroups), false},
		"a new group on the full node":    {join(100, maxNodeGroups), false},
		"a group that the node has still": {join(100, 0), true},
	} {
		if c.got != c.want {
			t.Errorf("%s: accepted is %t", name, c.got)
		}
	}
	m.review(now, func(pod netip.Addr) bool { return pod != address("10.42.0.1") })
	if !join(100, maxNodeGroups) {
		t.Error("a deleted pod's groups still count")
	}
}

func TestMadeUpSendersTakeBoundedMemory(t *testing.T) {
	m, now, pod := newMembers(), time.Now(), address("10.42.0.2")
	for sender := pod; sender != address("10.42.16.0"); sender = sender.Next() {
		_, _ = m.hear(now, sender, record{address("239.1.2.3"), true})
	}
	if len(m.expiry) != maxMembers {
		t.Errorf("%d senders are remembered", len(m.expiry))
	}
	if _, err := m.hear(now, pod, record{address("239.1.2.4"), true}); err != nil {
		t.Errorf("a member's next join: %v", err)
	}
}
