// Package retry repeats an action until it works, saying why it waits.
package retry

import (
	"context"
	"errors"
	"log/slog"
	"time"
)

const (
	firstDelay = 25 * time.Millisecond
	maxDelay   = 3 * time.Second
	// quietTime keeps the ordinary waits of start-up out of the log.
	quietTime      = 3 * time.Second
	remindInterval = time.Minute
)

type permanentError struct{ error }

func (e permanentError) Unwrap() error { return e.error }

// Permanent marks an error that only the user can cure. Nil stays nil.
func Permanent(err error) error {
	if err == nil {
		return nil
	}
	return permanentError{err}
}

// IsPermanent reports whether err was marked by Permanent.
func IsPermanent(err error) bool {
	var permanent permanentError
	return errors.As(err, &permanent)
}

// Reminder limits the reports of a lasting fault to one a minute. The zero value is due at once.
type Reminder struct{ next time.Time }

// Due reports whether to log now, and if so starts the next interval.
func (r *Reminder) Due() bool {
	now := time.Now()
	if now.Before(r.next) {
		return false
	}
	r.next = now.Add(remindInterval)
	return true
}

// Until calls try until it succeeds, fails permanently or ctx ends. A wait that
// lasts is logged as "waiting for WHAT" with the reason.
func Until(ctx context.Context, log *slog.Logger, what string, try func() error) error {
	start := time.Now()
	reminder := Reminder{next: start.Add(quietTime)}
	for {
		err := try()
		if err == nil || IsPermanent(err) {
			return err
		}
		if ctx.Err() == nil && reminder.Due() {
			log.Warn("waiting for " + what + ": " + err.Error())
		}
		// A delay in proportion to the wait so far notices a quick success
		// quickly, and makes a long outage cheap.
		if !Pause(ctx, min(max(time.Since(start)/10, firstDelay), maxDelay)) {
			return context.Cause(ctx)
		}
	}
}

// Pause waits for delay and reports whether ctx is still live.
func Pause(ctx context.Context, delay time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(delay):
		return true
	}
}
