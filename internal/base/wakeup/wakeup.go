// Package wakeup tells a loop that something has changed.
package wakeup

import "context"

// Signal merges the changes that come while nobody waits.
type Signal chan struct{}

// New returns a signal that is not raised.
func New() Signal { return make(Signal, 1) }

// Raise never blocks.
func (s Signal) Raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// Await reports whether ctx is still live.
func (s Signal) Await(ctx context.Context) bool {
	select {
	case <-ctx.Done():
		return false
	case <-s:
		return true
	}
}
