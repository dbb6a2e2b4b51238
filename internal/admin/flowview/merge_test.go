package flowview

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"knarr/internal/protocol/flow"
)

// parseHop reads "NODE SOURCE DESTINATION", followed by any of its other facts.
func parseHop(text string) *hop {
	words := strings.Fields(text)
	at := netip.MustParseAddrPort
	h := &hop{node: words[0], Sighting: &flow.Sighting{Flow: flow.Flow{
		Protocol: flow.TCP, Source: flow.EndAt(at(words[1])), Destination: flow.EndAt(at(words[2])),
		Verdict: flow.Allowed, State: flow.Open, Start: time.Unix(100, 0),
	}}}
	h.Sent = flow.Counts{Packets: 1, Bytes: 10}
	for _, word := range words[3:] {
		switch name, value, _ := strings.Cut(word, "="); name {
		case "local":
			h.Local = true
		case "via":
			h.Via, h.Service = at(value), "shop/web"
		case "as":
			h.Masquerade = at(value)
		case "denied":
			h.Verdict = flow.Denied
		case "unanswered":
			h.State = flow.Unanswered
		case "earlier":
			h.Start = time.Unix(1, 0)
		}
	}
	return h
}

func TestMerge(t *testing.T) {
	const direct = " 10.42.0.2:1 10.42.1.3:80"
	for name, c := range map[string]struct{ hops, want []string }{
		"through a Service": {
			[]string{"a" + direct + " local via=10.43.0.9:80", "b" + direct},
			[]string{direct + " shop/web allowed [a b]"},
		},
		"from a pod to another node's port, and back": {
			[]string{
				"a 10.42.0.2:1 192.0.2.2:30080 local as=192.0.2.1:7",
				"b 192.0.2.1:7 10.42.0.3:80 via=192.0.2.2:30080 as=10.42.1.0:8", "a 10.42.1.0:8 10.42.0.3:80",
			},
			[]string{" 10.42.0.2:1 10.42.0.3:80 shop/web allowed [a b a]"},
		},
		"denied at the far end": {
			[]string{"a" + direct + " local unanswered", "b" + direct + " denied"},
			[]string{direct + "  denied [a b]"},
		},
		"denied at first": {
			[]string{"a" + direct + " local", "b" + direct + " denied", "b" + direct},
			[]string{direct + "  allowed [a b]", direct + "  denied [b]"},
		},
		"with a port that is used again": {
			[]string{
				"a" + direct + " local earlier via=10.43.0.9:80", "b" + direct + " earlier",
				"a" + direct + " local unanswered", "b" + direct + " denied",
			},
			[]string{direct + "  denied [a b]", direct + " shop/web allowed [a b]"},
		},
		"from two hosts behind NAT with one address": {
			[]string{"a 192.0.2.1:1 10.42.1.3:80 local", "b 192.0.2.1:1 10.42.1.3:80 local"},
			[]string{" 192.0.2.1:1 10.42.1.3:80  allowed [a]", " 192.0.2.1:1 10.42.1.3:80  allowed [b]"},
		},
	} {
		for _, reversed := range []bool{false, true} {
			var hops []*hop
			for _, text := range c.hops {
				hops = append(hops, parseHop(text))
			}
			if reversed {
				slices.Reverse(hops)
			}
			var got []string
			for _, r := range merge(hops) {
				got = append(got, fmt.Sprintf(" %s %s %s %s %s",
					r.Source.Address(), r.Destination.Address(), r.Service, r.Verdict, r.SeenBy))
			}
			slices.Sort(got)
			if !slices.Equal(got, c.want) {
				t.Errorf("%s: got %q", name, got)
			}
		}
	}
}

func TestEverySightingIsInOneRow(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(words ...string) string { return " " + words[random.IntN(len(words))] }
	address := func() string { return pick("10.0.0.1:1", "10.0.0.2:1")[1:] }
	for range 2000 {
		hops := make([]*hop, random.IntN(8))
		for i := range hops {
			hops[i] = parseHop(pick("a", "b", "c") + pick(address()) + pick(address()) + pick("", "", "local") +
				pick("", "via="+address()) + pick("", "as="+address()) + pick("", "denied", "unanswered", "earlier"))
		}
		seen := 0
		for _, row := range merge(hops) {
			seen += len(row.SeenBy)
		}
		if seen != len(hops) {
			t.Fatalf("%d of %d sightings are in the rows", seen, len(hops))
		}
	}
}
