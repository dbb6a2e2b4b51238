package apistorage

import (
	"context"
	"sync"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"k8s.io/klog/v2"
)

const (
	// lookTimeout ends the look at a datastore that is away. Upstream's cache then deals with it.
	lookTimeout = time.Second
	// minBookmarkGap thins out the reports of progress, which some datastores send every few seconds.
	minBookmarkGap = 30 * time.Second
)

// vacancy stands in for the watch cache of a resource that has no object, as most have none.
type vacancy struct {
	cache   *cache
	session *clientv3.Client
	keys    string
	// since is the revision at which it was found.
	since uint64
	// end starts the first generation, and closes ended.
	end   func() error
	ended chan struct{}

	mu sync.Mutex
	// until is the last revision at which there is known to have been no change.
	until uint64
	// bookmarkDue is closed and replaced.
	bookmarkDue chan struct{}
}

// findVacancy returns nil unless it is sure that there is no key.
func findVacancy(c *cache, session *clientv3.Client, keys string) *vacancy {
	v := &vacancy{cache: c, session: session, keys: keys, ended: make(chan struct{}), bookmarkDue: make(chan struct{})}
	revision, vacant := v.look(c.ctx)
	if !vacant {
		return nil
	}
	v.since, v.until = revision, revision
	v.end = sync.OnceValue(func() error {
		defer close(v.ended)
		until, _ := v.known()
		seed := c.config.NewListFunc()
		if err := c.config.Versioner.UpdateList(seed, until, "", nil); err != nil {
			return err
		}
		return c.advance(seed)
	})
	return v
}

func (v *vacancy) look(ctx context.Context) (revision uint64, vacant bool) {
	ctx, cancel := context.WithTimeout(ctx, lookTimeout)
	defer cancel()
	found, err := v.session.Get(ctx, v.keys, clientv3.WithPrefix(), clientv3.WithKeysOnly(), clientv3.WithLimit(1))
	if err != nil {
		return 0, false
	}
	return uint64(found.Header.Revision), len(found.Kvs) == 0
}

func (v *vacancy) known() (until uint64, bookmarkDue <-chan struct{}) {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.until, v.bookmarkDue
}

func (v *vacancy) extend(until int64, bookmark bool) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.until = max(v.until, uint64(until))
	if bookmark {
		close(v.bookmarkDue)
		v.bookmarkDue = make(chan struct{})
	}
}

// follow ends the vacancy at the first change, by whichever server, or at the first doubt.
func (v *vacancy) follow() {
	// Upstream requires a leader too, so its requests for progress reach this watch.
	ctx, cancel := context.WithCancel(clientv3.WithRequireLeader(v.cache.ctx))
	var lastBookmark time.Time
	for response := range v.session.Watch(ctx, v.keys,
		clientv3.WithPrefix(), clientv3.WithRev(int64(v.since)+1), clientv3.WithProgressNotify()) {
		if len(response.Events) > 0 {
			v.extend(response.Events[0].Kv.ModRevision-1, false)
		}
		if !response.IsProgressNotify() {
			break
		}
		due := time.Since(lastBookmark) >= minBookmarkGap
		if due {
			lastBookmark = time.Now()
		}
		v.extend(response.Header.Revision, due)
	}
	cancel()
	if err := v.end(); err != nil && v.cache.ctx.Err() == nil {
		klog.ErrorS(err, "The watch cache cannot start", "resource", v.cache.config.GroupResource)
	}
}
