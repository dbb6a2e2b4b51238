package supervisor

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"knarr/internal/host"
)

func TestAHangIsToldFromASlowHost(t *testing.T) {
	const never = time.Hour
	for name, c := range map[string]struct {
		activity host.Activity
		gap      time.Duration
		beat     string
		want     string
	}{
		"healthy":               {host.Asleep, BeatInterval, "", ""},
		"stopped":               {host.Stopped, never, "", "no answer for 20s: a signal has stopped it"},
		"stopped for a moment":  {host.Stopped, 17 * time.Second, "", ""},
		"deadlocked":            {host.Asleep, never, "", "no answer for 1m0s: it is idle"},
		"failing its check":     {host.Asleep, BeatInterval, "no socket", "no answer for 1m0s: no socket"},
		"starved for 9 minutes": {host.Busy, 9 * time.Minute, "", ""},
		"spinning without an end": {host.Busy, never, "",
			"no answer for 10m10s: it is busy, or waits for CPU, memory or disk"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				beats := make(chan string, never/BeatInterval)
				for at := c.gap; at < never; at += c.gap {
					defer time.AfterFunc(at, func() { beats <- c.beat }).Stop()
				}
				defer time.AfterFunc(never+time.Second, func() { close(beats) }).Stop()
				w := watchdog{activity: func() host.Activity { return c.activity }, onSilence: func(string) {}}
				if got := w.awaitHang(beats); got != c.want {
					t.Errorf("got %q, want %q", got, c.want)
				}
			})
		})
	}
}

func TestSilenceIsToldOnceAndTakenBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		beats := make(chan string)
		time.AfterFunc(5*time.Minute+time.Second, func() {
			beats <- ""
			close(beats)
		})
		var told []string
		watchdog{
			activity:  func() host.Activity { return host.Busy },
			onSilence: func(reason string) { told = append(told, reason) },
		}.awaitHang(beats)
		if want := []string{describe(host.Busy), ""}; !slices.Equal(told, want) {
			t.Errorf("told %q, want %q", told, want)
		}
	})
}

func TestAMissingReportPassesOnlyWhileItIsExcused(t *testing.T) {
	for name, c := range map[string]struct{ reports, excused, passes bool }{
		"it reports":             {true, false, true},
		"it waits for another":   {false, true, true},
		"it has no such grounds": {false, false, false},
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), (missedBeats-1)*BeatInterval)
			defer cancel()
			reports := make(chan struct{}, 1)
			if c.reports {
				reports <- struct{}{}
			}
			if err := AwaitReport(ctx, reports, func() bool { return c.excused }); (err == nil) != c.passes {
				t.Errorf("%s: got %v", name, err)
			}
		})
	}
}
