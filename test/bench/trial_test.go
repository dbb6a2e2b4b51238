//go:build bench

package bench

import (
	"fmt"
	"runtime"
	"slices"
	"sync"
	"testing"
)

// trial is one of several clusters that are measured side by side, which sub-benchmarks cannot be.
// A failure ends the trial and removes its hosts, and the other trials go on.
type trial struct {
	testing.TB
	name string
	// run begins in the trial's first turn.
	run func(*trial)

	measured map[string]float64
	failure  string

	cleanups []func()
	turns    *turns
	hasTurn  bool
}

// turns keep heavy steps apart, such as a start, so that only the waiting is done side by side.
type turns struct {
	current   sync.Mutex
	allBegun  chan struct{}
	remaining sync.WaitGroup
}

// sideBySide begins the trials in order, and returns when all have ended.
func sideBySide(b *testing.B, trials []*trial) {
	shared := &turns{allBegun: make(chan struct{})}
	for _, t := range trials {
		shared.current.Lock()
		t.TB, t.turns, t.hasTurn, t.measured = b, shared, true, map[string]float64{}
		shared.remaining.Go(func() {
			defer t.endTurn()
			defer t.cleanUp()
			t.run(t)
		})
	}
	shared.current.Lock()
	close(shared.allBegun)
	shared.current.Unlock()
	shared.remaining.Wait()
}

// awaitOthers returns when every trial has had its first turn.
func (t *trial) awaitOthers() { <-t.turns.allBegun }

func (t *trial) takeTurn() {
	t.awaitOthers()
	t.turns.current.Lock()
	t.hasTurn = true
}

func (t *trial) endTurn() {
	if t.hasTurn {
		t.hasTurn = false
		t.turns.current.Unlock()
	}
}

func (t *trial) record(measure string, value float64) {
	t.Logf("%s: %s", measure, rounded(value))
	t.measured[measure] = value
}

func (t *trial) cleanUp() {
	for _, cleanup := range slices.Backward(t.cleanups) {
		cleanup()
	}
}

func (t *trial) Name() string           { return t.TB.Name() + "/" + t.name }
func (t *trial) Cleanup(cleanup func()) { t.cleanups = append(t.cleanups, cleanup) }
func (t *trial) Failed() bool           { return t.failure != "" }

func (t *trial) Logf(format string, args ...any) {
	t.Helper()
	t.TB.Logf("%s: %s", t.name, fmt.Sprintf(format, args...))
}

func (t *trial) Errorf(format string, args ...any) {
	t.Helper()
	t.Logf(format, args...)
	if !t.Failed() {
		t.failure = fmt.Sprintf(format, args...)
	}
}

func (t *trial) Fatalf(format string, args ...any) {
	t.Helper()
	t.Errorf(format, args...)
	runtime.Goexit()
}
