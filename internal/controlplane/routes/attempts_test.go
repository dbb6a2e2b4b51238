package routes

import (
	"testing"
	"time"
)

func TestOnlyFailuresAreLimited(t *testing.T) {
	now := time.Now()
	limit := newAttempts()
	limit.now = func() time.Time { return now }
	countAllowed := func(remote string, succeed bool) (n int) {
		for range 50 {
			if succeeded, allowed := limit.begin(remote); allowed {
				n++
				if succeed {
					succeeded()
				}
			}
		}
		return n
	}
	for _, step := range []struct {
		remote  string
		succeed bool
		after   time.Duration
		want    int
	}{
		{"192.0.2.1:1", true, 0, 50},
		{"192.0.2.1:2", false, 0, maxFailures},
		{"192.0.2.1:3", true, 0, 0},
		{"192.0.2.2:1", true, 0, 50},
		{"192.0.2.1:4", false, 3 * forgiveInterval, 3},
		{"[2001:db8::1]:1", false, 0, maxFailures},
		{"[2001:db8::2]:1", false, 0, 0},
	} {
		now = now.Add(step.after)
		if got := countAllowed(step.remote, step.succeed); got != step.want {
			t.Errorf("%s: %d attempts were allowed, want %d", step.remote, got, step.want)
		}
	}
}
