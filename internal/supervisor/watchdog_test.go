package supervisor

import (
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
		"healthy":                 {host.Asleep, BeatInterval, "", ""},
		"stopped":                 {host.Stopped, never, "", "no answer for 20s: a signal has stopped it"},
		"stopped for a moment":    {host.Stopped, 17 * time.Second, "", ""},
		"deadlocked":              {host.Asleep, never, "", "no answer for 1m0s: it is idle"},
		"failing its check":       {host.Asleep, BeatInterval, "no socket", "no answer for 1m0s: no socket"},
		"starved for 9 minutes":   {host.Busy, 9 * time.Minute, "", ""},
		"spinning without an end": {host.Busy, never, "", "no answer for 10m10s: it is busy, or waits for CPU, memory or disk"},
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
