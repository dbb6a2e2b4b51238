package upstreamlog

import (
	"io"
	"testing"
	"time"

	"knarr/internal/logging"
)

func TestWhichErrorsShow(t *testing.T) {
	upstream := New(t.Context(), logging.New(io.Discard, false), "node", false)
	for _, step := range []struct {
		after   time.Duration
		message string
		shown   bool
	}{
		{0, "disk on fire", true},
		{time.Second, "disk on fire", false},
		{time.Second, "network: cni plugin not initialized", false},
		{settleTime, "network: cni plugin not initialized", true},
		{repeatInterval, "disk on fire", true},
	} {
		if shown := upstream.worthShowing(step.message, upstream.started.Add(step.after)); shown != step.shown {
			t.Errorf("%q after %s: shown = %v", step.message, step.after, shown)
		}
	}
}
