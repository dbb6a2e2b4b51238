package sqlitestore

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/k3s-io/kine/pkg/server"
)

// state maps each key to its value, which the test makes from its revision.
type state map[string]string

// model is every state that the store has had, by revision.
type model struct {
	states           map[int64]state
	first, compacted int64
	current          int64
}

func TestReadsMatchAModel(t *testing.T) {
	for seed := range uint64(4) {
		random, store := rand.New(rand.NewPCG(seed, 1)), openNew(t)
		start := store.now().revision
		m := &model{states: map[int64]state{start: {}}, first: start, compacted: start, current: start}
		for range 400 {
			// Most writes are late ones, so that reads have to merge.
			resource := []string{"events", "events", "events", "events", "pods"}[random.IntN(5)]
			m.write(t, store, random, fmt.Sprintf("/registry/%s/%d", resource, random.IntN(6)))
			at := m.current - random.Int64N(min(20, m.current-m.first)+1)
			if random.IntN(50) == 0 {
				_, err := store.Compact(t.Context(), at)
				must(t, err)
				m.compacted = max(m.compacted, at)
			}
			m.checkReads(t, store, "/registry/"+resource+"/", at, random.Int64N(4))
		}
	}
}

func (m *model) write(t *testing.T, store opened, random *rand.Rand, key string) {
	next := maps.Clone(m.states[m.current])
	var expected int64
	_, absent := fmt.Sscan(next[key], &expected)
	stale := random.IntN(5) == 0
	if stale || absent != nil {
		expected = 1
	}
	next[key] = fmt.Sprint(m.current + 1)
	var applied, should bool
	var err error
	switch random.IntN(3) {
	case 0:
		_, err = store.Create(t.Context(), key, []byte(next[key]), 0)
		applied, should = err == nil, absent != nil
		if errors.Is(err, server.ErrKeyExists) {
			err = nil
		}
	case 1:
		_, _, applied, err = store.Update(t.Context(), key, []byte(next[key]), expected, 0)
		should = absent == nil && !stale
	default:
		_, _, applied, err = store.Delete(t.Context(), key, expected)
		should = absent == nil && !stale
		delete(next, key)
	}
	if must(t, err); applied != should {
		t.Fatalf("a write to %s at revision %d: applied is %t", key, m.current, applied)
	}
	if applied {
		m.current++
		m.states[m.current] = next
	}
}

func (m *model) checkReads(t *testing.T, store opened, prefix string, at, limit int64) {
	ctx, end := t.Context(), prefix+"~"
	current, listed, err := store.List(ctx, prefix, end, limit, at, false)
	if at < m.compacted {
		if !errors.Is(err, server.ErrCompacted) {
			t.Fatalf("a list at compacted revision %d gives %v", at, err)
		}
		return
	}
	must(t, err)
	var want []string
	for _, key := range slices.Sorted(maps.Keys(m.states[at])) {
		if strings.HasPrefix(key, prefix) {
			want = append(want, key+"="+m.states[at][key]+"@"+m.states[at][key])
		}
	}
	if _, count, err := store.Count(ctx, prefix, end, at); err != nil || count != int64(len(want)) ||
		current != m.current {
		t.Fatalf("at %d: counted %d (%v) of %q; revision %d, not %d", at, count, err, want, current, m.current)
	}
	if limit > 0 {
		want = want[:min(len(want), int(limit))]
	}
	stream := store.ListStream(ctx, prefix, end, limit, at, false)
	var streamed []*server.KeyValue
	for kv := range stream.KVc {
		streamed = append(streamed, kv)
	}
	must(t, <-stream.Errorc)
	for _, kvs := range [][]*server.KeyValue{listed, streamed} {
		var got []string
		for _, kv := range kvs {
			got = append(got, fmt.Sprintf("%s=%s@%d", kv.Key, kv.Value, kv.ModRevision))
		}
		if !slices.Equal(got, want) {
			t.Fatalf("at %d: listed %q, not %q", at, got, want)
		}
	}
	_, kv, err := store.Get(ctx, prefix+"0", at, false)
	if value, present := m.states[at][prefix+"0"]; err != nil || present != (kv != nil) ||
		present && string(kv.Value) != value {
		t.Fatalf("at %d: got %v (%v), not %q", at, kv, err, value)
	}
}
