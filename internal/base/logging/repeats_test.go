package logging

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

func TestRepeatedComplaintsShowOnce(t *testing.T) {
	for debug, want := range map[bool][]int{false: {1, 1, 50, 50}, true: {50, 50, 50, 50}} {
		var out strings.Builder
		log := New(&out, debug)
		for i := range 50 {
			For(log, "deploy").Error("it is broken")
			log.Warn(fmt.Sprintf("write /a/.b.%d.tmp: no space left on device", i))
			log.Warn(fmt.Sprintf("node%d is out of reach", i))
			log.Info("imported")
		}
		for i, text := range []string{"it is broken", "no space", "out of reach", "imported"} {
			if got := strings.Count(out.String(), text); got != want[i] {
				t.Errorf("debug %v: %q shows %d times, want %d", debug, text, got, want[i])
			}
		}
	}
}

func TestAFloodDoesNotEraseWhatWasShown(t *testing.T) {
	repeats, start, shown := NewRepeats(), time.Now(), 0
	for range 3 {
		for i := range 2 * maxRemembered {
			if repeats.Due(fmt.Sprint(i), start) {
				shown++
			}
		}
	}
	if shown != maxRemembered+1 {
		t.Errorf("%d were shown", shown)
	}
	later := start.Add(RepeatInterval)
	if !repeats.Due("new", later) || !repeats.Due("newer", later) || !repeats.Due("1", later) {
		t.Error("complaints are still held back after the interval")
	}
}
