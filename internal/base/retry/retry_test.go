package retry

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestUntil(t *testing.T) {
	away := errors.New("away")
	for _, c := range []struct {
		name     string
		fault    error
		lasts    time.Duration
		want     error
		warnings int
	}{
		{"a short wait is silent", away, 2 * time.Second, nil, 0},
		{"a longer wait is logged", away, 30 * time.Second, nil, 1},
		{"the warning repeats each minute", away, 150 * time.Second, nil, 3},
		{"a permanent error ends the wait", Permanent(away), time.Hour, away, 0},
		{"the context ends the wait", away, time.Hour, context.DeadlineExceeded, 4},
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), 200*time.Second)
			defer cancel()
			var log strings.Builder
			start := time.Now()
			err := Until(ctx, slog.New(slog.NewTextHandler(&log, nil)), "etcd", func() error {
				if time.Since(start) < c.lasts {
					return c.fault
				}
				return nil
			})
			warnings := strings.Count(log.String(), "waiting for etcd: away")
			if !errors.Is(err, c.want) || warnings != c.warnings {
				t.Errorf("%s: got %v and %d warnings", c.name, err, warnings)
			}
		})
	}
}
