package wakeup

import (
	"context"
	"testing"
	"testing/synctest"
	"time"
)

func TestRaisesMergeWhileNobodyWaits(t *testing.T) {
	for raises, want := range map[int]int{0: 0, 1: 1, 3: 1} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			signal, wakeups := New(), 0
			for range raises {
				signal.Raise()
			}
			for signal.Await(ctx) {
				wakeups++
			}
			if wakeups != want {
				t.Errorf("%d raises gave %d wakeups", raises, wakeups)
			}
		})
	}
}
