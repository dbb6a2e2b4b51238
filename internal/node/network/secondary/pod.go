package secondary

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"

	cni "github.com/containernetworking/cni/pkg/types/100"

	"knarr/internal/base/atomicfile"
	"knarr/internal/base/retry"
)

// pod is a sandbox whose interfaces this process is making or keeping up.
type pod struct {
	sandbox
	log     *slog.Logger
	api     API
	machine *machine

	// stop ends ctx, and with it all that work counts.
	ctx  context.Context
	stop context.CancelFunc
	work sync.WaitGroup

	mu    sync.Mutex
	saved record
	// publishing keeps an older status from overtaking a newer one. queued says that a goroutine waits for it.
	publishing sync.Mutex
	queued     atomic.Bool
}

func (p *pod) snapshot() record {
	p.mu.Lock()
	defer p.mu.Unlock()
	r := p.saved
	r.Links = slices.Clone(r.Links)
	return r
}

func (p *pod) link(index int) link { return p.snapshot().Links[index] }

func (p *pod) save(edit func(*record)) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	edit(&p.saved)
	return atomicfile.WriteJSON(p.machine.recordPath(p.ID), p.saved)
}

func (p *pod) change(index int, edit func(*link)) error {
	return p.save(func(r *record) { edit(&r.Links[index]) })
}

// setUp makes all the interfaces, and publishes them.
func (p *pod) setUp(ctx context.Context, links []link) error {
	if err := p.protectPrimary(p.snapshot().Primary); err != nil {
		return err
	}
	for index, l := range links {
		if err := p.addLink(ctx, index, l); err != nil {
			return networkError(l.Selection, err)
		}
	}
	if err := p.api.publish(ctx, p.Pod, p.snapshot().statuses()); err != nil {
		return err
	}
	p.keepLeases()
	return nil
}

func (p *pod) addLink(ctx context.Context, index int, l link) error {
	// An interface that is in the record is deleted by its name, so it must not be another's.
	if _, err := p.interfaceOf(l); err == nil {
		return fmt.Errorf("the pod already has an interface %s: choose another name", l.Selection.Interface)
	}
	if err := p.save(func(r *record) { r.Links = append(r.Links, l) }); err != nil {
		return err
	}
	if err := p.machine.plug(ctx, p.sandbox, l); err != nil {
		return err
	}
	if err := p.awaitForwarding(ctx, l); err != nil {
		return err
	}
	switch l.Definition.IPAM.Type {
	case "":
		return p.configure(index, new(cni.Result))
	case byDHCP:
		return p.takeLease(ctx, index)
	}
	result, err := p.machine.allocate(ctx, p.sandbox, l)
	if err != nil {
		return err
	}
	return p.configure(index, result)
}

func (p *pod) configure(index int, result *cni.Result) error {
	if err := p.machine.checkApart(result); err != nil {
		return err
	}
	status, err := p.assign(p.link(index), result)
	if err != nil {
		return err
	}
	return p.change(index, func(l *link) { l.Status = status })
}

// publishSoon does not wait for the API, since leases must be kept up without it.
func (p *pod) publishSoon() {
	if p.queued.Swap(true) {
		return
	}
	p.work.Go(func() {
		p.publishing.Lock()
		defer p.publishing.Unlock()
		p.queued.Store(false)
		// This fails only when the pod is stopped, or is no longer this node's.
		_ = retry.Until(p.ctx, p.log, "the API to take the network status of pod "+p.Pod.String(), func() error {
			return p.api.publish(p.ctx, p.Pod, p.snapshot().statuses())
		})
	})
}
