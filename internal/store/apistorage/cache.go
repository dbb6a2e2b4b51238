package apistorage

import (
	"context"
	"path"
	"strings"
	"sync"
	"sync/atomic"

	clientv3 "go.etcd.io/etcd/client/v3"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/storage"
	"k8s.io/apiserver/pkg/storage/cacher"
)

// cache is one resource's storage. While the resource is vacant, requests go to the
// datastore. From its first object on, they go to the current generation of upstream's watch cache.
type cache struct {
	// Interface is the datastore.
	storage.Interface
	config  cacher.Config
	watched *meter
	// ctx ends with the cache.
	ctx    context.Context
	cancel context.CancelFunc

	// vacancy is nil if there were objects at the start.
	vacancy *vacancy
	// previous is nil unless it still has history that a watch may ask for.
	current, previous atomic.Pointer[generation]
	// keys lists the latest generation's keys, for the estimate of the objects' size.
	keys atomic.Pointer[storage.KeysFunc]
	// starting keeps a generation from starting while the cache stops.
	starting sync.Mutex
}

func newCache(config cacher.Config, watched *meter) *cache {
	ctx, cancel := context.WithCancel(context.Background())
	return &cache{Interface: config.Storage, config: config, watched: watched, ctx: ctx, cancel: cancel}
}

func (c *cache) begin(session *clientv3.Client, apiPrefix string) error {
	keys := strings.TrimSuffix(path.Join("/", apiPrefix, c.config.ResourcePrefix), "/") + "/"
	c.vacancy = findVacancy(c, session, keys)
	if c.vacancy != nil {
		go c.vacancy.follow()
		return nil
	}
	return c.advance(nil)
}

func (c *cache) stop() {
	c.cancel()
	c.starting.Lock()
	defer c.starting.Unlock()
	if current := c.current.Load(); current != nil {
		current.stop()
	}
}

func (c *cache) serving() storage.Interface {
	if current := c.current.Load(); current != nil {
		return current
	}
	return c.Interface
}

func (c *cache) Get(ctx context.Context, key string, options storage.GetOptions, out runtime.Object) error {
	return c.serving().Get(ctx, key, options, out)
}

func (c *cache) GetList(ctx context.Context, key string, options storage.ListOptions, out runtime.Object) error {
	return c.serving().GetList(ctx, key, options, out)
}

func (c *cache) GuaranteedUpdate(
	ctx context.Context, key string, out runtime.Object, ignoreNotFound bool,
	preconditions *storage.Preconditions, update storage.UpdateFunc, _ runtime.Object,
) error {
	return c.serving().GuaranteedUpdate(ctx, key, out, ignoreNotFound, preconditions, update, nil)
}

func (c *cache) Delete(
	ctx context.Context, key string, out runtime.Object, preconditions *storage.Preconditions,
	validate storage.ValidateObjectFunc, _ runtime.Object, options storage.DeleteOptions,
) error {
	return c.serving().Delete(ctx, key, out, preconditions, validate, nil, options)
}

func (c *cache) ReadinessCheck() error { return c.serving().ReadinessCheck() }

func (c *cache) CompactRevision() int64 { return c.serving().CompactRevision() }

// Stats is called about once a minute. As with upstream's cache, that keeps bookmarks moving.
func (c *cache) Stats(ctx context.Context) (storage.Stats, error) {
	if current := c.current.Load(); current != nil {
		return current.Stats(ctx)
	}
	return storage.Stats{}, c.RequestWatchProgress(ctx)
}
