package sqlitestore

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/k3s-io/kine/pkg/server"
	"k8s.io/apimachinery/pkg/util/wait"
)

func (o opened) create(t *testing.T, key string, ttl int64) int64 {
	t.Helper()
	revision, err := o.Create(t.Context(), key, []byte("x"), ttl)
	must(t, err)
	return revision
}

func (o opened) awaitCount(t *testing.T, prefix string, want int64) {
	t.Helper()
	var count int64
	err := wait.PollUntilContextTimeout(t.Context(), 20*time.Millisecond, wait.ForeverTestTimeout,
		true, func(ctx context.Context) (done bool, err error) {
			_, count, err = o.Count(ctx, prefix, prefix+"~", 0)
			return count == want, err
		})
	if err != nil {
		t.Fatalf("%s has %d keys, not %d: %v", prefix, count, want, err)
	}
}

func TestKeysFromBeforeAStartExpire(t *testing.T) {
	t.Parallel()
	before := openNew(t)
	for i := range 1200 {
		before.create(t, fmt.Sprint("/registry/events/", i), 1)
	}
	before.create(t, "/registry/events/long", 3600)
	before.create(t, "/registry/pods/brief", 1)
	before.create(t, "/registry/pods/lasting", 0)

	store := before.afterCrash(t)
	must(t, store.Start(t.Context()))
	store.awaitCount(t, "/registry/events/", 1)
	store.awaitCount(t, "/registry/pods/", 1)
	if store.value(t, "/registry/events/long") == "" || store.value(t, "/registry/pods/lasting") == "" {
		t.Error("the wrong keys have expired")
	}
}

func TestAStartForgetsEarlierAPIServers(t *testing.T) {
	before := openNew(t)
	before.create(t, "/registry/masterleases/192.0.2.1", 3600)
	before.create(t, "/registry/peerserverleases/apiserver-one", 3600)
	before.create(t, "/registry/masterleases.example/one", 0)

	store := before.afterCrash(t)
	must(t, store.Start(t.Context()))
	_, left, err := store.List(t.Context(), "/registry/i", "/registry/z", 0, 0, true)
	if err != nil || len(left) != 1 || left[0].Key != "/registry/masterleases.example/one" {
		t.Errorf("%d keys are left (%v)", len(left), err)
	}
}

func TestAWriteReplacesTheTTL(t *testing.T) {
	t.Parallel()
	store := openNew(t)
	for key, ttl := range map[string]int64{"/registry/pods/renewed": 3600, "/registry/pods/kept": 0} {
		store.create(t, key, 1)
		store.create(t, key+"-shortened", ttl)
	}
	must(t, store.Start(t.Context()))
	for key, ttl := range map[string]int64{
		"/registry/pods/renewed": 3600, "/registry/pods/kept": 0, "/registry/pods/renewed-shortened": 2,
		"/registry/pods/kept-shortened": 2,
	} {
		_, held, err := store.Get(t.Context(), key, 0, true)
		must(t, err)
		// On a slow host the first TTL may have passed.
		if held != nil {
			_, held, _, err = store.Update(t.Context(), key, []byte("y"), held.ModRevision, ttl)
			must(t, err)
		}
		if held == nil {
			store.create(t, key, ttl)
		}
	}
	store.awaitCount(t, "/registry/pods/", 2)
	if store.value(t, "/registry/pods/renewed") == "" || store.value(t, "/registry/pods/kept") == "" {
		t.Error("a key has expired by its earlier TTL")
	}
}

// Expiry lists all keys again on this error.
func TestAWatchThatCompactionOvertakesSaysSo(t *testing.T) {
	store := openNew(t)
	changes := store.Watch(t.Context(), 0)
	var revision int64
	for i := range 12 {
		revision = store.put(t, "/registry/pods/one", bytes.Repeat([]byte{byte(i)}, maxQueuedBytes/4))
	}
	_, err := store.Compact(t.Context(), revision)
	must(t, err)
	for batch := range changes.Eventc {
		if batch.CurrentRev == revision {
			t.Fatal("the watch went on")
		}
	}
	if err := <-changes.Errorc; !errors.Is(err, server.ErrCompacted) {
		t.Errorf("the watch ended with %v", err)
	}
}
