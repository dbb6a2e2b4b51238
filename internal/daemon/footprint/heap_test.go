package footprint

import (
	"testing"

	"knarr/internal/host"
)

func TestTheHeapFromItsStartToAShortage(t *testing.T) {
	h, busy, resting := heap{keeps: 50 * mib, code: host.CodeMemory}, load{rate: 86}, load{resting: true}
	for _, s := range []struct {
		name            string
		load            load
		live, available int64
		percent         int
		shrink          bool
	}{
		{"early garbage may fill what the start will keep", busy, 25, 8000, 100, false},
		{"late garbage would leave gaps for good", busy, 60, 8000, tightGCPercent, false},
		{"the first rest", resting, 60, 8000, tightGCPercent, true},
		{"more rest", resting, 60, 8000, tightGCPercent, false},
		{"a flood", busy, 60, 8000, 200, false},
		{"the rest after it", resting, 60, 8000, tightGCPercent, true},
		{"a flood with little free", busy, 100, 2*host.CodeMemory/mib + 100, 50, false},
		{"the rest after that", resting, 100, 8000, tightGCPercent, false},
		{"a few objects go", resting, 97, 8000, tightGCPercent, false},
		{"a cache expires", resting, 90, 8000, tightGCPercent, true},
		{"the rest after that too", resting, 88, 8000, tightGCPercent, false},
	} {
		free := func() host.Memory { return host.Memory{Available: s.available * mib} }
		shrink := h.choose(s.load, usage{live: s.live * mib}, true, free)
		if h.percent != s.percent || shrink != s.shrink {
			t.Errorf("%s: GOGC is %d, and shrink is %t", s.name, h.percent, shrink)
		}
	}
}
