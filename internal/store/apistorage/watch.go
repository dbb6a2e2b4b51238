package apistorage

import (
	"context"
	"fmt"
	"strconv"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/apiserver/pkg/features"
	"k8s.io/apiserver/pkg/storage"
	"k8s.io/apiserver/pkg/util/feature"
	"k8s.io/apiserver/pkg/util/flowcontrol"
)

// relayEvents wait for the client. The API flushes its connection whenever none is waiting.
const relayEvents = 16

// relay is a client's watch. It passes from the vacancy to a generation,
// and from that to the next, at a revision up to which the client has every change.
type relay struct {
	cache   *cache
	ctx     context.Context
	cancel  context.CancelFunc
	key     string
	options storage.ListOptions
	events  chan watch.Event
}

func (r *relay) Stop() { r.cancel() }

func (r *relay) ResultChan() <-chan watch.Event { return r.events }

func (c *cache) Watch(ctx context.Context, key string, options storage.ListOptions) (watch.Interface, error) {
	if _, err := storage.PrepareKey(c.config.ResourcePrefix, key, options.Recursive); err != nil {
		return nil, err
	}
	revision, err := c.config.Versioner.ParseResourceVersion(options.ResourceVersion)
	if err != nil {
		return nil, err
	}
	if !feature.DefaultFeatureGate.Enabled(features.WatchList) {
		options.SendInitialEvents = nil
	}
	r := &relay{cache: c, key: key, options: options, events: make(chan watch.Event, relayEvents)}
	r.ctx, r.cancel = context.WithCancel(ctx)
	run, err := r.begin(revision)
	if err != nil {
		r.cancel()
		return nil, err
	}
	go func() {
		defer close(r.events)
		defer r.cancel()
		run()
	}()
	return r, nil
}

func (r *relay) wantsInitialEvents() bool {
	return r.options.SendInitialEvents != nil && *r.options.SendInitialEvents
}

// begin does what must be done before the client gets its answer, and returns the rest.
func (r *relay) begin(revision uint64) (run func(), err error) {
	c, resumes := r.cache, revision > 0 && !r.wantsInitialEvents()
	if c.current.Load() == nil {
		at, vacant := revision, true
		if !resumes {
			at, vacant = c.vacancy.look(r.ctx)
		}
		if vacant && at >= revision {
			return func() { r.awaitObjects(at) }, nil
		}
		if r.ctx.Err() != nil {
			return func() {}, nil
		}
		if err := c.vacancy.end(); err != nil {
			return nil, err
		}
	}
	var first *leg
	if resumes {
		first, err = r.resume(revision)
	} else {
		first, err = r.join(c.current.Load(), r.options)
	}
	return func() { r.forward(first) }, err
}

// awaitObjects serves the watch from a revision for as long as the vacancy lasts.
func (r *relay) awaitObjects(at uint64) {
	vacancy := r.cache.vacancy
	flowcontrol.WatchInitialized(r.ctx)
	if at < vacancy.since {
		expired := apierrors.NewResourceExpired(fmt.Sprintf("too old resource version: %d (%d)", at, vacancy.since))
		r.send(watch.Event{Type: watch.Error, Object: &expired.ErrStatus})
		return
	}
	_, due := vacancy.known()
	for open := !r.wantsInitialEvents() || r.sendBookmark(at, true); open; {
		select {
		case <-r.ctx.Done():
			return
		case <-vacancy.ended:
			if vacancy.end() == nil {
				// After an error the watch ends, and the client asks again.
				first, _ := r.resume(at)
				r.forward(first)
			}
			return
		case <-due:
			var until uint64
			until, due = vacancy.known()
			if until > at {
				at, open = until, r.sendBookmark(until, false)
			}
		}
	}
}

func (r *relay) sendBookmark(revision uint64, endsInitialEvents bool) (open bool) {
	mark := r.cache.config.NewFunc()
	err := r.cache.config.Versioner.UpdateObject(mark, revision)
	if err == nil && endsInitialEvents {
		err = storage.AnnotateInitialEventsEndBookmark(mark)
	}
	return err == nil && r.send(watch.Event{Type: watch.Bookmark, Object: mark})
}

func (r *relay) send(event watch.Event) (open bool) {
	if event.Type == watch.Bookmark && !r.options.Predicate.AllowWatchBookmarks {
		return true
	}
	select {
	case r.events <- event:
		return true
	case <-r.ctx.Done():
		return false
	}
}

// leg is the part of a watch that one generation serves.
type leg struct {
	watch.Interface
	generation *generation
}

// resume watches for the changes after a revision.
func (r *relay) resume(revision uint64) (*leg, error) {
	c := r.cache
	if c.vacancy != nil && revision >= c.vacancy.since {
		until, _ := c.vacancy.known()
		revision = max(revision, until)
	}
	serving := c.current.Load()
	if previous := c.previous.Load(); previous != nil && revision < serving.from {
		serving = previous
	}
	options := r.options
	options.ResourceVersion, options.ResourceVersionMatch = strconv.FormatUint(revision, 10), ""
	options.SendInitialEvents = nil
	return r.join(serving, options)
}

func (r *relay) join(g *generation, options storage.ListOptions) (*leg, error) {
	options.Predicate.AllowWatchBookmarks = true
	changes, err := g.Watch(r.ctx, r.key, options)
	if err != nil {
		return nil, err
	}
	g.watches.Add(1)
	return &leg{changes, g}, nil
}

func (r *relay) forward(current *leg) {
	for current != nil {
		current = r.forwardLeg(current)
	}
}

// forwardLeg returns nil at the end of the watch.
func (r *relay) forwardLeg(current *leg) *leg {
	defer current.generation.watches.Add(-1)
	defer current.Stop()
	for event := range current.ResultChan() {
		if !r.send(event) {
			return nil
		}
		next := current.generation.next.Load()
		if next == nil || event.Type != watch.Bookmark {
			continue
		}
		revision, err := r.cache.config.Versioner.ObjectResourceVersion(event.Object)
		if err == nil && revision >= next.from {
			// After an error the watch ends, and the client asks again.
			following, _ := r.resume(revision)
			return following
		}
	}
	return nil
}
