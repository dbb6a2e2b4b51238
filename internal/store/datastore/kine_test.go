package datastore

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/k3s-io/kine/pkg/server"
)

// step does one thing to a backend, and describes the answer.
type step func(server.Backend) string

func describe(kvs ...*server.KeyValue) (text string) {
	for _, kv := range kvs {
		if kv != nil {
			text += fmt.Sprintf(" %s=%q made %d changed %d ttl %d", kv.Key, kv.Value,
				kv.CreateRevision, kv.ModRevision, kv.Lease)
		}
	}
	return text
}

// kine's tests of its backends cannot be imported, so its own SQL backend serves as the model.
func TestSQLiteAnswersAsKineDoes(t *testing.T) {
	for seed := range uint64(3) {
		random, own, model := rand.New(rand.NewPCG(seed, 2)), ownBackend(t), kineBackend(t)
		for i := range 600 {
			do := randomStep(t, random, own)
			if got, want := do(own), do(model); got != want {
				t.Fatalf("seed %d, step %d:\n got %s\nwant %s", seed, i, got, want)
			}
		}
	}
}

func randomStep(t *testing.T, random *rand.Rand, own server.Backend) step {
	ctx := t.Context()
	prefix := []string{"/registry/events/", "/registry/events/", "/registry/pods/"}[random.IntN(3)]
	key := prefix + []string{"a", "a/b", "a-b", "A", "a%", "a_", "é"}[random.IntN(7)]
	value, ttl := fmt.Append(nil, random.Int()), 3600*random.Int64N(2)
	current, held, err := own.Get(ctx, key, 0, true)
	must(t, err)
	expected := current + 1
	if held != nil && random.IntN(5) > 0 {
		expected = held.ModRevision
	}
	at, limit, keysOnly := max(0, current+2-random.Int64N(30))*random.Int64N(2), random.Int64N(5), random.IntN(2) == 0
	from, end := []string{prefix, key, key + "\x00"}[random.IntN(3)], prefix[:len(prefix)-1]+"0"

	steps := []step{
		func(b server.Backend) string {
			revision, err := b.Create(ctx, key, value, ttl)
			return fmt.Sprintln("create", key, revision, err)
		},
		func(b server.Backend) string {
			revision, _, applied, err := b.Update(ctx, key, value, expected, ttl)
			return fmt.Sprintln("update", key, revision, applied, err)
		},
		func(b server.Backend) string {
			// For a key that never was, kine says that it has deleted it, and etcd that it has not.
			revision, kv, applied, err := b.Delete(ctx, key, expected)
			return fmt.Sprintln("delete", key, revision, applied && kv != nil, err)
		},
		func(b server.Backend) string {
			revision, kv, err := b.Get(ctx, key, at, keysOnly)
			return fmt.Sprintln("get", key, at, revision, describe(kv), err)
		},
		func(b server.Backend) string {
			_, kvs, err := b.List(ctx, from, end, limit, at, keysOnly)
			return fmt.Sprintln("list", from, at, limit, describe(kvs...), err)
		},
		func(b server.Backend) string {
			_, kvs, err := b.List(ctx, "", "", 0, 0, keysOnly)
			return fmt.Sprintln("list all", describe(kvs...), err)
		},
		func(b server.Backend) string {
			revision, count, err := b.Count(ctx, from, end, at)
			return fmt.Sprintln("count", from, at, revision, count, err)
		},
	}
	return steps[random.IntN(len(steps))]
}
