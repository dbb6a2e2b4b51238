package deploy

import (
	"sync"
	"time"

	"k8s.io/client-go/util/workqueue"
)

// A few passes at a time have a turn. One that outlasts its turn goes on beside
// them, so that large or hanging files do not hold up the others.
const (
	turns      = 4
	turnLength = 500 * time.Millisecond
	workers    = 16
)

// work makes passes until the queue is shut down. reconcile returns when the
// next pass over its Addon is due.
func work(queue workqueue.TypedDelayingInterface[string], reconcile func(addon string) time.Duration) {
	taken := make(chan struct{}, turns)
	takeTurn := func() (more bool) {
		taken <- struct{}{}
		endTurn := sync.OnceFunc(func() { <-taken })
		defer endTurn()
		name, closed := queue.Get()
		if closed {
			return false
		}
		defer queue.Done(name)
		defer time.AfterFunc(turnLength, endTurn).Stop()
		if again := reconcile(name); again > 0 {
			queue.AddAfter(name, again)
		}
		return true
	}
	var running sync.WaitGroup
	for range workers {
		running.Go(func() {
			for more := true; more; {
				more = takeTurn()
			}
		})
	}
	running.Wait()
}
