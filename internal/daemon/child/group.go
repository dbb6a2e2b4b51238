package child

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"knarr/internal/base/logging/upstreamlog"
)

// group runs the components of one process. When any of them ends, the
// process does, and the supervisor starts it afresh.
type group struct {
	ctx     context.Context
	fail    context.CancelCauseFunc
	running sync.WaitGroup
}

func newGroup(ctx context.Context) *group {
	g := &group{}
	g.ctx, g.fail = context.WithCancelCause(ctx)
	return g
}

// start runs a component that lasts as long as the group.
func (g *group) start(name string, run func(context.Context) error) {
	g.running.Go(func() {
		err := run(upstreamlog.Named(g.ctx, name))
		if err == nil {
			err = errors.New("it ended")
		}
		g.fail(fmt.Errorf("%s: %w", name, err))
	})
}

// finish fails the group if setting it up did, waits for its end, gives the
// components up to grace to stop, and returns the first failure.
func (g *group) finish(setUp error, grace time.Duration) error {
	if setUp != nil {
		g.fail(setUp)
	}
	<-g.ctx.Done()
	stopped := make(chan struct{})
	go func() {
		g.running.Wait()
		close(stopped)
	}()
	select {
	case <-stopped:
	case <-time.After(grace):
	}
	return context.Cause(g.ctx)
}
