package supervisor

import (
	"context"
	"fmt"
	"time"

	"knarr/internal/host"
)

// BeatInterval is how often a child that works says so.
const BeatInterval = 5 * time.Second

// AwaitReport is the check of a component that reports by itself. It also passes while
// excused says that the component waits for another process.
func AwaitReport(ctx context.Context, reports <-chan struct{}, excused func() bool) error {
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-reports:
			return nil
		case <-time.After(BeatInterval):
			if excused() {
				return nil
			}
		}
	}
}

// The supervisor looks at a silent child once an interval. It counts looks and not
// time, so a pause of the whole host counts once, however long it lasts.
const (
	// missedBeats go by before the first look.
	missedBeats = 3
	// stoppedLooks is above one because a host's processes are not all resumed at once.
	stoppedLooks = 2
	// asleepLooks that find nothing to do, and still no answer, mean a deadlock.
	asleepLooks = 10
	// maxLooks bounds the patience with a child that is short of CPU, memory or disk, or spins.
	maxLooks = 120
)

// silence is what the supervisor has seen of a child since its last beat.
type silence struct{ looks, stopped, asleep int }

// look reports whether the child is hung.
func (s *silence) look(activity host.Activity) bool {
	s.looks++
	switch activity {
	case host.Stopped:
		s.stopped++
	case host.Asleep:
		s.asleep++
	}
	return s.stopped >= stoppedLooks || s.asleep >= asleepLooks || s.looks >= maxLooks
}

func describe(activity host.Activity) string {
	switch activity {
	case host.Stopped:
		return "a signal has stopped it"
	case host.Busy:
		return "it is busy, or waits for CPU, memory or disk"
	default:
		return "it is idle"
	}
}

// watchdog follows one run of a child.
type watchdog struct {
	activity func() host.Activity
	// onSilence gets the reason when the child goes silent or the reason changes, and "" when it answers again.
	onSilence func(reason string)
}

// awaitHang returns why the child must be killed, or "" once beats is closed.
// A beat that is not empty is a check that failed.
func (w watchdog) awaitHang(beats <-chan string) string {
	var seen silence
	var failure, told string
	tell := func(reason string) {
		if reason != told {
			told = reason
			w.onSilence(reason)
		}
	}
	next := time.NewTimer(missedBeats * BeatInterval)
	defer next.Stop()
	for {
		select {
		case beat, open := <-beats:
			if !open {
				return ""
			}
			failure = beat
			if failure == "" {
				seen = silence{}
				tell("")
				next.Reset(missedBeats * BeatInterval)
			}
		case <-next.C:
			activity := w.activity()
			reason := describe(activity)
			if failure != "" && activity != host.Stopped {
				reason = failure
			}
			if seen.look(activity) {
				return fmt.Sprintf("no answer for %s: %s", time.Duration(missedBeats+seen.looks-1)*BeatInterval, reason)
			}
			tell(reason)
			next.Reset(BeatInterval)
		}
	}
}
