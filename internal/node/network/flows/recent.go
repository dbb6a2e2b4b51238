package flows

import (
	"slices"
	"time"
)

const (
	// recentTime and maxRecent bound the ended connections that a node keeps, and apart from them the denied ones.
	recentTime = 5 * time.Minute
	maxRecent  = 4096
)

// recent holds connections that the kernel's table does not, in the order of their arrival.
type recent[K comparable] struct {
	byKey map[K]*connection
	order []K
	// leaving sees each connection that is forgotten.
	leaving func(*connection)
}

func newRecent[K comparable](leaving func(*connection)) *recent[K] {
	return &recent[K]{byKey: map[K]*connection{}, leaving: leaving}
}

// add takes a connection whose key is not here.
func (r *recent[K]) add(k K, c *connection) {
	if len(r.order) == maxRecent {
		r.forget(r.order[0])
		r.order = r.order[1:]
	}
	r.byKey[k], r.order = c, append(r.order, k)
}

// take removes a connection without forgetting it, or returns nil.
func (r *recent[K]) take(k K) *connection {
	c := r.byKey[k]
	if c != nil {
		delete(r.byKey, k)
		r.order = slices.DeleteFunc(r.order, func(other K) bool { return other == k })
	}
	return c
}

func (r *recent[K]) expire(now time.Time) {
	r.order = slices.DeleteFunc(r.order, func(k K) bool {
		c := r.byKey[k]
		old := now.Sub(latest(c.LastActive, c.missingSince)) >= recentTime
		if old {
			r.forget(k)
		}
		return old
	})
}

func (r *recent[K]) forget(k K) {
	r.leaving(r.byKey[k])
	delete(r.byKey, k)
}

// each reports whether visit wanted them all.
func (r *recent[K]) each(visit func(*connection) bool) bool {
	for _, c := range r.byKey {
		if !visit(c) {
			return false
		}
	}
	return true
}
