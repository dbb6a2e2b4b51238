package upgrade

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"knarr/internal/base/retry"
	"knarr/internal/host/runstate"
)

const (
	// DefaultTimeout is how long a start may take.
	DefaultTimeout = 5 * time.Minute
	pollInterval   = 250 * time.Millisecond
	// logInterval is longer, since each look at the journal starts a program.
	logInterval = time.Second
)

// ErrSlow means that knarr is still running, but was not ready in time.
var ErrSlow = errors.New("knarr was not ready in time")

// Restart starts the service anew and shows its log, until all components have
// been up for steady.
func (s Installation) Restart(ctx context.Context, steady time.Duration) error {
	if err := s.system().Stop(ctx); err != nil {
		return err
	}
	since := time.Now()
	if err := s.system().Start(ctx); err != nil {
		return err
	}
	return s.Await(ctx, since, steady)
}

// Await waits for a knarr that was started after since to be ready.
func (s Installation) Await(ctx context.Context, since time.Time, steady time.Duration) error {
	log := progress{Installation: s, since: since}
	deadline, lastTrouble := time.Now().Add(s.Timeout), time.Now()
	for nextLook := time.Now(); ; {
		state, crashed := s.system().readState(), false
		if state.Started.Before(since) {
			state = runstate.State{}
		}
		done := state.Ready() && time.Since(lastTrouble) >= steady
		if !state.Ready() {
			lastTrouble = time.Now()
		}
		if done || state.Failure != "" || time.Now().After(nextLook) {
			crashed = !state.Running && s.system().Crashed(ctx)
			log.show(ctx)
			nextLook = time.Now().Add(logInterval)
		}
		switch {
		case done:
			return nil
		case state.Failure != "" || crashed:
			reason := cmp.Or(state.Failure, s.system().readState().Failure, log.last, "its log is empty")
			return errors.New("knarr exited: " + reason)
		case time.Now().After(deadline) && !state.Ready():
			return fmt.Errorf("%w (%s): %s", ErrSlow, s.Timeout, cmp.Or(log.complaint, log.last, "its log is empty"))
		case !retry.Pause(ctx, pollInterval):
			return context.Cause(ctx)
		}
	}
}

// progress prints each line of the service's log once.
type progress struct {
	Installation
	since           time.Time
	shown           int
	last, complaint string
}

func (p *progress) show(ctx context.Context) {
	lines := p.system().Log(ctx, p.since)
	for _, line := range lines[min(p.shown, len(lines)):] {
		fmt.Fprintf(p.Out, "  %.300s\n", line)
		p.last = line
		if strings.Contains(line, "waiting for") || strings.Contains(line, "restarting it") {
			p.complaint = line
		}
	}
	p.shown = max(p.shown, len(lines))
}
