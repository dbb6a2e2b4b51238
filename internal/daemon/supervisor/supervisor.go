// Package supervisor runs knarr's child processes: it starts them in order,
// restarts those that die or hang, and stops them in reverse.
package supervisor

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"sync"
	"time"

	"knarr/internal/base/retry"
)

const (
	firstBackOff = 250 * time.Millisecond
	maxBackOff   = 30 * time.Second
	// stableTime of running resets the back-off.
	stableTime = time.Minute
	// maxFailedStarts bounds the errors of a child that has never been ready:
	// such a child is misconfigured, and an exit status says so best.
	maxFailedStarts = 3
)

// Child describes one process.
type Child struct {
	Name string
	// Path is the program, and Args its arguments from the program name on.
	Path string
	Args []string
	Env  []string
	// Input is the standard input of each start.
	Input  []byte
	Stderr io.Writer
	// After names earlier children that must have been ready once.
	After []string
	// StopTimeout is the time between SIGTERM and SIGKILL.
	StopTimeout time.Duration
	// KillUntilReady is for a child that does harm if it is asked to stop while it starts.
	KillUntilReady bool
	// OnStart, OnReady and OnExit are called for each run; the last not when it is asked to stop.
	OnStart func(pid int)
	OnReady func()
	OnExit  func(reason string)
	// OnSilence says why a child does not answer, and gets "" when it answers again.
	OnSilence func(reason string)
}

type supervised struct {
	Child
	log       *slog.Logger
	ready     chan struct{}
	markReady func()
	stop      context.CancelFunc
	stopped   chan struct{}
}

// Run supervises children until ctx ends or one cannot start, and returns the
// cause when all are gone. It calls onReady once, when every child has been ready.
func Run(ctx context.Context, log *slog.Logger, children []Child, onReady func()) error {
	running, fail := context.WithCancelCause(ctx)
	defer fail(nil)

	byName := map[string]*supervised{}
	var all []*supervised
	for _, child := range children {
		life, stop := context.WithCancel(context.WithoutCancel(ctx))
		s := &supervised{Child: child, log: log, ready: make(chan struct{}), stop: stop, stopped: make(chan struct{})}
		s.markReady = sync.OnceFunc(func() { close(s.ready) })
		var needs []*supervised
		for _, name := range child.After {
			needs = append(needs, byName[name])
		}
		byName[child.Name] = s
		all = append(all, s)
		go func() {
			defer close(s.stopped)
			if !allReady(running, needs) {
				return
			}
			if err := s.keepAlive(running, life); err != nil {
				fail(err)
			}
		}()
	}

	if allReady(running, all) {
		onReady()
	}
	<-running.Done()
	for _, s := range slices.Backward(all) {
		s.stop()
		<-s.stopped
	}
	return context.Cause(running)
}

func allReady(ctx context.Context, children []*supervised) bool {
	for _, s := range children {
		select {
		case <-s.ready:
		case <-ctx.Done():
			return false
		}
	}
	return true
}

// keepAlive restarts the child while running lasts. The process itself is
// stopped only when life ends, which is what orders the shutdown.
func (s *supervised) keepAlive(running, life context.Context) error {
	backOff, failedStarts := firstBackOff, 0
	for {
		started := time.Now()
		end := s.runOnce(life)
		if running.Err() != nil {
			return nil
		}
		if end.outdated {
			return Outdated{end.reason}
		}
		if end.reload {
			s.log.Info(fmt.Sprintf("%s: restarting %s, with pods still running", end.reason, s.Name))
			continue
		}
		s.OnExit(end.reason)
		// Once a child has worked, its faults must not take the others down.
		if !end.killed && !s.hasBeenReady() {
			if failedStarts++; end.permanent || failedStarts >= maxFailedStarts {
				return fmt.Errorf("%s: %s", s.Name, end.reason)
			}
		}
		if time.Since(started) > stableTime {
			backOff = firstBackOff
		}
		s.log.Warn(fmt.Sprintf("%s stopped (%s); restarting it in %s", s.Name, end.reason, backOff))
		if !retry.Pause(running, backOff) {
			return nil
		}
		backOff = min(2*backOff, maxBackOff)
	}
}

func (s *supervised) hasBeenReady() bool {
	select {
	case <-s.ready:
		return true
	default:
		return false
	}
}
