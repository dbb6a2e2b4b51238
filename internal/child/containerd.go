package child

import (
	"context"
	"sync"
	"time"

	"knarr/internal/logging"
	"knarr/internal/node/containerd"
	"knarr/internal/node/images"
)

func (p *process) containerd(ctx context.Context) error {
	if err := containerd.Prepare(&p.Node, p.Traits); err != nil {
		return err
	}
	components := newGroup(ctx)
	components.start("daemon", func(ctx context.Context) error { return containerd.Run(ctx, &p.Node, p.verbose()) })
	if p.SkipImages {
		p.ready()
		return components.finish(nil, time.Second)
	}
	components.start("images", func(ctx context.Context) error {
		return images.Run(ctx, logging.For(p.log, "images"), &p.Node, sync.OnceFunc(func() {
			p.stages.Done("containerd is running and has its images")
			p.ready()
		}))
	})
	return components.finish(nil, time.Second)
}
