package footprint

import (
	"testing"
	"time"

	"knarr/internal/host"
)

const mib = 1 << 20

func TestLoad(t *testing.T) {
	l, now := startingLoad(), measure()
	for _, s := range []struct {
		name      string
		samples   int
		rate, cpu float64
		resting   bool
		percent   int
	}{
		{"the start", 4, 0, 0, false, 25},
		{"idle", 200, 0.3, 0.02, true, 15},
		{"a collection", 1, 0.3, 0.5, true, 15},
		{"a light load", 200, 1.8, 0.05, true, 25},
		{"a burst is seen at once", 1, 60, 1, false, 25},
		{"the light load again", 200, 1.8, 0.05, false, 25},
		{"a steady load", 200, 16, 0.2, false, 25},
		{"a heavy load", 200, 47, 0.6, false, 100},
		{"a flood", 200, 500, 4, false, 300},
		{"a pause", 8, 0, 0, false, 300},
		{"idle again", 100, 0.3, 0.02, true, 15},
		{"work that allocates nothing", 4, 0, 1, false, 15},
	} {
		for range s.samples {
			last := now
			now.at = now.at.Add(sampleInterval)
			now.allocated += int64(s.rate * mib * sampleInterval.Seconds())
			now.cpu += time.Duration(s.cpu * float64(sampleInterval))
			l = l.after(last, now)
		}
		if l.resting != s.resting || l.gcPercent() != s.percent {
			t.Errorf("%s: the load is %+v, with GOGC=%d", s.name, l, l.gcPercent())
		}
	}
}

func TestTheHeapFitsWhatIsFree(t *testing.T) {
	for _, c := range []struct {
		live, slack, spare, swap int64
		percent                  int
		hoards                   bool
	}{
		{100, 300, 8000, 0, 300, false},
		{100, 0, 180, 0, 50, false},
		{100, 50, 130, 0, 50, false},
		{100, 0, 180, 4000, 50, false},
		{1500, 0, 300, 0, 15, false},
		{100, 15, -20, 0, 15, false},
		{100, 100, -20, 0, 15, true},
		{0, 0, 1 << 39, 0, 300, false},
	} {
		heap := usage{live: c.live * mib, slack: c.slack * mib}
		memory := host.Memory{Available: host.CodeMemory + c.spare*mib, Swap: c.swap * mib}
		if percent, hoards := heap.affordablePercent(memory, host.CodeMemory), heap.hoards(memory, host.CodeMemory); percent != c.percent || hoards != c.hoards {
			t.Errorf("%+v: got %d%% and %t", c, percent, hoards)
		}
	}
}
