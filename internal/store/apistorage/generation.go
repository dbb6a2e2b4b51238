package apistorage

import (
	"context"
	"errors"
	"reflect"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/apiserver/pkg/storage"
	"k8s.io/apiserver/pkg/storage/cacher"
)

// generation is one of upstream's watch caches.
type generation struct {
	*cacher.CacheDelegator
	cacher *cacher.Cacher
	// from is the revision of its seed, after which it has each change.
	from uint64
	// next is set once it has been replaced.
	next    atomic.Pointer[generation]
	watches atomic.Int64
}

// advance starts a generation and makes it the current one. With a seed, which is a list of all
// objects at one revision, it is ready by then. Without, it fills itself from the datastore.
func (c *cache) advance(seed runtime.Object) error {
	c.starting.Lock()
	defer c.starting.Unlock()
	next, err := c.startGeneration(seed)
	if err != nil {
		return err
	}
	old := c.current.Load()
	c.previous.Store(old)
	c.current.Store(next)
	if old == nil {
		go c.renewAfterBursts()
	} else {
		old.next.Store(next)
		go c.retire(old)
	}
	return nil
}

func (c *cache) startGeneration(seed runtime.Object) (*generation, error) {
	g, feed := &generation{}, &source{Interface: c.Interface, keys: &c.keys}
	err := c.ctx.Err()
	if err == nil && seed != nil {
		feed.seed.Store(&seed)
		g.from, err = c.listRevision(seed)
	}
	if err != nil {
		return nil, err
	}
	config := c.config
	config.Storage = feed
	g.cacher, err = cacher.NewCacherFromConfig(config)
	if err != nil {
		return nil, err
	}
	g.CacheDelegator = cacher.NewCacheDelegator(g.cacher, c.Interface)
	if seed == nil {
		return g, nil
	}
	if err := g.cacher.Wait(c.ctx); err != nil {
		g.stop()
		return nil, err
	}
	return g, nil
}

func (c *cache) listRevision(list runtime.Object) (uint64, error) {
	metadata, err := meta.ListAccessor(list)
	if err != nil {
		return 0, err
	}
	return c.config.Versioner.ParseResourceVersion(metadata.GetResourceVersion())
}

func (g *generation) stop() {
	g.Stop()
	g.cacher.Stop()
}

// source is the datastore as a generation sees it: the seed answers its first list.
type source struct {
	storage.Interface
	seed atomic.Pointer[runtime.Object]
	keys *atomic.Pointer[storage.KeysFunc]
}

func (s *source) GetList(ctx context.Context, key string, options storage.ListOptions, out runtime.Object) error {
	seed := s.seed.Swap(nil)
	if seed == nil {
		// At an object that it cannot decode, upstream abandons the stream, which would keep a read of SQLite open.
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		return s.Interface.GetList(ctx, key, options, out)
	}
	reflect.ValueOf(out).Elem().Set(reflect.ValueOf(*seed).Elem())
	return nil
}

func (s *source) Watch(ctx context.Context, key string, options storage.ListOptions) (watch.Interface, error) {
	if s.seed.Load() != nil {
		// Upstream first tries to list by a watch, and after any error asks for a plain list.
		return nil, errors.New("a seed cannot be streamed")
	}
	return s.Interface.Watch(ctx, key, options)
}

// EnableResourceSizeEstimation passes on only the first generation's call, since the datastore accepts one.
func (s *source) EnableResourceSizeEstimation(keys storage.KeysFunc) error {
	if s.keys.Swap(&keys) != nil {
		return nil
	}
	// The datastore must not keep this generation alive.
	latest := s.keys
	return s.Interface.EnableResourceSizeEstimation(func(ctx context.Context) ([]string, error) {
		return (*latest.Load())(ctx)
	})
}
