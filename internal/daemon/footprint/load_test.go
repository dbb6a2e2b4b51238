package footprint

import (
	"testing"
	"time"
)

func TestLoad(t *testing.T) {
	type stretch struct {
		samples     int
		allocated   int64
		cpu         time.Duration
		busy, heavy bool
	}
	var l load
	for i, s := range []stretch{
		{100, quietBytes / 2, 0, false, false},
		{1, 10 << 20, 300 * time.Millisecond, false, false}, // a periodic job, or a collection
		{busyBacklog, 0, 0, false, false},
		{1, 20 << 20, 0, true, false}, // a burst is seen at once
		{busyBacklog - 1, 0, 0, true, false},
		{1, 0, 0, false, false},
		{8, 0, sampleInterval, true, false}, // work that allocates nothing
		{1000, 3 * quietBytes / 2, 0, true, false},
		{1000, moderateBytes, 0, true, false},
		{2, 20 << 20, 0, true, true},
		{heavyBacklog - 1, 0, 0, true, true},
		{1, 0, 0, true, false},
	} {
		for range s.samples {
			l = l.after(s.allocated, s.cpu)
		}
		if l.busy.on != s.busy || l.wantsRoom(false) != s.busy || l.wantsRoom(true) != s.heavy {
			t.Fatalf("after stretch %d, the load is %+v", i, l)
		}
	}
}

func TestABusyHeapHasRoomWhereTheHostHas(t *testing.T) {
	for _, c := range []struct {
		live, host int64
		percent    int
	}{
		{100 << 20, 512 << 20, 40}, {100 << 20, 1 << 30, 100}, {100 << 20, 8 << 30, 250},
		{2 << 30, 64 << 30, 100}, {0, 2 << 30, 400},
	} {
		if got := roomyPercent(c.live, c.host); got != c.percent {
			t.Errorf("a heap of %d on a host of %d gets %d%%, not %d%%", c.live, c.host, got, c.percent)
		}
	}
}
