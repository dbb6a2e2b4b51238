package apistorage

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/storage"
	"k8s.io/apiserver/pkg/storage/cacher"
	"k8s.io/apiserver/pkg/storage/cacher/consistency"
	"k8s.io/apiserver/pkg/storage/cacher/delegator"
	"k8s.io/klog/v2"

	"knarr/internal/base/retry"
)

// Upstream's cache drops old changes only to make room for new ones, so it keeps
// those of a burst for good. A new generation has the same objects, and no history.
const (
	meterPeriod = 30 * time.Second
	// A burst is over when a period brings less than this share of the busiest one's bytes.
	calmShare = 8
	// A renewal reads all objects once, so the history must be worth it, also as a share of them.
	minHistoryBytes = 256 << 10
	minHistoryShare = 4
	// Small objects cost far more than their bytes, since each of their parts keeps a page of the heap in use.
	minHistoryVersions = 32
	// progressPeriod is how often a replaced generation learns the datastore's revision.
	progressPeriod = 5 * time.Second
)

// meter counts the versions of objects that a resource's changes bring, and their bytes.
// Upstream's store decodes with its codec only for watches.
type meter struct {
	runtime.Codec
	bytes, versions atomic.Int64
}

func (m *meter) Decode(
	data []byte, defaults *schema.GroupVersionKind, into runtime.Object,
) (runtime.Object, *schema.GroupVersionKind, error) {
	m.bytes.Add(int64(len(data)))
	m.versions.Add(1)
	return m.Codec.Decode(data, defaults, into)
}

// take returns the counts since its last call.
func (m *meter) take() (bytes, versions int64) { return m.bytes.Swap(0), m.versions.Swap(0) }

// history is what a generation has been sent. peak is the bytes of the busiest period.
type history struct{ bytes, versions, peak int64 }

// burstEnded adds a period, and reports each end once.
func (h *history) burstEnded(bytes, versions int64) bool {
	h.bytes, h.versions, h.peak = h.bytes+bytes, h.versions+versions, max(h.peak, bytes)
	if !h.outweighs(storage.Stats{}) || bytes*calmShare >= h.peak {
		return false
	}
	h.peak = 0
	return true
}

// outweighs reports whether dropping the history is worth reading the live objects.
func (h *history) outweighs(live storage.Stats) bool {
	return h.bytes*minHistoryShare >= live.ObjectCount*live.EstimatedAverageObjectSizeBytes &&
		(h.bytes >= minHistoryBytes || h.versions-live.ObjectCount >= minHistoryVersions)
}

func (c *cache) renewAfterBursts() {
	if c.current.Load().cacher.Wait(c.ctx) != nil {
		return
	}
	// Only a first generation without a seed gets its objects from a watch.
	if c.vacancy == nil {
		c.watched.take()
	}
	var held history
	for retry.Pause(c.ctx, meterPeriod) {
		// One renewal ends before the next begins.
		if c.previous.Load() != nil || !held.burstEnded(c.watched.take()) {
			continue
		}
		renewed, err := c.renew(held)
		if err != nil {
			klog.V(2).InfoS("The watch cache keeps its history", "resource", c.config.GroupResource, "err", err)
		} else if renewed {
			held = history{}
		}
	}
}

func (c *cache) renew(held history) (renewed bool, err error) {
	// Watches move on at a bookmark, which needs the datastore's reports of progress.
	if !delegator.ConsistentReadSupported() {
		return false, nil
	}
	ctx, cancel := context.WithTimeout(c.ctx, meterPeriod)
	defer cancel()
	old := c.current.Load()
	live, err := old.Stats(ctx)
	if err != nil || !held.outweighs(live) {
		return false, err
	}
	// Upstream checks a cache against the datastore after some minutes, which a generation may not last.
	prefix := c.config.ResourcePrefix
	digests, err := consistency.NewChecker(prefix, c.config.GroupResource, c.config.NewListFunc, old.cacher, c.Interface).
		CalculateDigests(ctx)
	if err != nil {
		return false, err
	}
	if digests.CacheDigest != digests.EtcdDigest {
		return false, errors.New("it differs from the datastore")
	}
	// Both generations share the objects of this list.
	seed := c.config.NewListFunc()
	err = old.cacher.GetList(ctx, prefix, storage.ListOptions{Recursive: true, Predicate: storage.Everything}, seed)
	if err == nil {
		err = c.advance(seed)
	}
	return err == nil, err
}

// retire keeps a replaced generation for as long as upstream promises its history,
// and then until its watches have moved on. One that has missed its bookmark by then is ended.
func (c *cache) retire(old *generation) {
	defer old.stop()
	wait := func(limit time.Duration, goOn func() bool) {
		for ; limit > 0 && goOn() && retry.Pause(c.ctx, progressPeriod); limit -= progressPeriod {
			// The next round tries again.
			_ = c.RequestWatchProgress(c.ctx)
		}
	}
	wait(c.config.EventsHistoryWindow, func() bool { return true })
	c.previous.Store(nil)
	wait(cacher.DefaultEventFreshDuration, func() bool { return old.watches.Load() > 0 })
}
