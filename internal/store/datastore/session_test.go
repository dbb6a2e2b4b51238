package datastore

import (
	"errors"
	"strings"
	"testing"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"knarr/internal/store/sqlitestore"
)

func TestDirectSession(t *testing.T) {
	ctx, session := t.Context(), DirectSession(ownBackend(t).(*sqlitestore.Store), time.Hour)
	store := &Store{Client: session}
	_, err := store.Swap(ctx, "/big", []byte(strings.Repeat("x", maxRequestBytes)), 0)
	if !errors.Is(err, rpctypes.ErrRequestTooLarge) {
		t.Errorf("a value over the limit gives %v", err)
	}

	first, err := session.Put(ctx, "/key", "1")
	must(t, err)
	last, err := session.Put(ctx, "/key", "2")
	must(t, err)
	_, err = session.Compact(ctx, last.Header.Revision)
	must(t, err)
	if late := <-session.Watch(ctx, "/key", clientv3.WithRev(first.Header.Revision)); !errors.Is(late.Err(), rpctypes.ErrCompacted) {
		t.Errorf("a watch from before the compaction gives %v", late.Err())
	}

	changes := session.Watch(ctx, "/key")
	must(t, session.RequestProgress(ctx))
	if report := <-changes; !report.IsProgressNotify() || report.Header.Revision != last.Header.Revision {
		t.Errorf("progress is reported as %v", report.Header)
	}
	session.Close()
	if _, open := <-changes; open {
		t.Error("a watch has outlasted its session")
	}
}
