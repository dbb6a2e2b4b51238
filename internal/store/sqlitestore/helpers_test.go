package sqlitestore

import (
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

type opened struct {
	*Store
	path  string
	close func()
}

func openNew(t *testing.T) opened { return openAt(t, filepath.Join(t.TempDir(), "state.db")) }

func openAt(t *testing.T, path string) opened {
	t.Helper()
	ctx, cancel := context.WithCancel(context.Background())
	var workers sync.WaitGroup
	stop := func() {
		cancel()
		workers.Wait()
	}
	t.Cleanup(stop)
	store, err := Open(ctx, slog.New(slog.DiscardHandler), &workers, path, "/registry/")
	must(t, err)
	return opened{store, path, stop}
}

// afterCrash opens what is on the disk now.
func (o opened) afterCrash(t *testing.T) opened {
	t.Helper()
	path := filepath.Join(t.TempDir(), "state.db")
	for _, suffix := range []string{"", "-wal"} {
		content, err := os.ReadFile(o.path + suffix)
		must(t, err)
		must(t, os.WriteFile(path+suffix, content, 0o600))
	}
	return openAt(t, path)
}

// put creates or updates a key.
func (o opened) put(t *testing.T, key string, value []byte) int64 {
	t.Helper()
	_, held, err := o.Get(t.Context(), key, 0, true)
	must(t, err)
	var revision int64
	if held == nil {
		revision, err = o.Create(t.Context(), key, value, 0)
	} else {
		revision, _, _, err = o.Update(t.Context(), key, value, held.ModRevision, 0)
	}
	must(t, err)
	return revision
}

func (o opened) value(t *testing.T, key string) string {
	t.Helper()
	_, held, err := o.Get(t.Context(), key, 0, false)
	if must(t, err); held == nil {
		return ""
	}
	return string(held.Value)
}

func storedLease(t *testing.T, holder string, renewed int64) []byte {
	t.Helper()
	at := time.Unix(renewed, 0)
	raw, err := (&coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{
			ManagedFields: []metav1.ManagedFieldsEntry{{Manager: "kubelet", Time: &metav1.Time{Time: at}}},
		},
		Spec: coordinationv1.LeaseSpec{HolderIdentity: &holder, RenewTime: &metav1.MicroTime{Time: at}},
	}).Marshal()
	must(t, err)
	envelope, err := (&runtime.Unknown{Raw: raw}).Marshal()
	must(t, err)
	return append([]byte("k8s\x00"), envelope...)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
