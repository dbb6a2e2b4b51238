package sqlitestore

import (
	"errors"
	"testing"

	"github.com/k3s-io/kine/pkg/server"
)

const leaseKey = "/registry/leases/kube-node-lease/one"

func TestOnlyRenewalsAndEventsCanBeLost(t *testing.T) {
	for name, c := range map[string]struct {
		key           string
		before, after []byte
		lost          bool
	}{
		"renewal":           {leaseKey, storedLease(t, "a", 1), storedLease(t, "a", 2), true},
		"event":             {"/registry/events/default/one", []byte("1"), []byte("2"), true},
		"apiserver's lease": {"/registry/masterleases/192.0.2.1", []byte("1"), []byte("2"), true},
		"new holder":        {leaseKey, storedLease(t, "a", 1), storedLease(t, "b", 2), false},
		"encrypted lease":   {leaseKey, []byte("k8s:enc:1"), []byte("k8s:enc:2"), false},
		"custom events":     {"/registry/example.com/events/one", []byte("1"), []byte("2"), false},
		"other prefix":      {"/knarr/events/one", []byte("1"), []byte("2"), false},
	} {
		t.Run(name, func(t *testing.T) {
			store := openNew(t)
			store.put(t, c.key, c.before)
			store.put(t, "/registry/configmaps/durable", nil)
			seen := store.put(t, c.key, c.after)
			crashed := store.afterCrash(t)
			want := map[bool][]byte{true: c.before, false: c.after}[c.lost]
			if got := crashed.value(t, c.key); got != string(want) {
				t.Errorf("after a crash the key holds %q, not %q", got, want)
			}
			if next := crashed.put(t, "/registry/configmaps/next", nil); next <= seen {
				t.Errorf("revision %d follows %d", next, seen)
			}
			store.close()
			if got := openAt(t, store.path).value(t, c.key); got != string(c.after) {
				t.Errorf("after a clean stop the key holds %q", got)
			}
		})
	}
}

func TestRevisionsNeverReturn(t *testing.T) {
	store := openNew(t)
	store.put(t, leaseKey, storedLease(t, "a", 0))
	for _, renewals := range []int64{maxLateWrites - 1, 0, 0, maxLateWrites, maxLateWrites + 1, maxLateWrites + 2} {
		for i := range renewals {
			store.put(t, leaseKey, storedLease(t, "a", i+1))
		}
		seen, held := store.now().revision, store.value(t, leaseKey)
		store = store.afterCrash(t)
		now := store.now().revision
		if now < seen || now == seen && store.value(t, leaseKey) != held {
			t.Fatalf("after %d renewals up to revision %d, a crash leaves revision %d", renewals, seen, now)
		}
		if _, _, err := store.Get(t.Context(), leaseKey, seen, false); now > seen &&
			!errors.Is(err, server.ErrCompacted) {
			t.Fatalf("a read from before the crash gives %v", err)
		}
	}
}

func TestADurableWriteTakesEarlierOnesAlong(t *testing.T) {
	store := openNew(t)
	store.put(t, leaseKey, storedLease(t, "a", 1))
	store.put(t, leaseKey, storedLease(t, "a", 2))
	store.put(t, "/registry/configmaps/one", nil)
	if store.afterCrash(t).value(t, leaseKey) != string(storedLease(t, "a", 2)) {
		t.Error("the renewal is lost although a later write was kept")
	}
}
