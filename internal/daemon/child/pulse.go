package child

import (
	"context"
	"sync/atomic"
	"time"

	"knarr/internal/daemon/supervisor"
)

// check asks a child's main component for a little work. It has no time limit, since
// only the supervisor can tell a slow host from a hang. It must not depend on another
// process or host, whose fault a restart would not cure.
type check func(context.Context) error

// pulse tells the supervisor that this process works.
type pulse struct{ current atomic.Pointer[check] }

// watch makes further beats depend on c. Until then they show only that the process runs.
func (p *pulse) watch(c check) { p.current.Store(&c) }

func (p *pulse) run(ctx context.Context, reporter supervisor.Reporter) {
	beats := time.NewTicker(supervisor.BeatInterval)
	defer beats.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-beats.C:
		}
		var err error
		if c := p.current.Load(); c != nil {
			err = (*c)(ctx)
		}
		// If the supervisor has gone, this process is about to be killed.
		_ = reporter.Beat(err)
	}
}
