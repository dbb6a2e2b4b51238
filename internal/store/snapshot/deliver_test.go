package snapshot

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"knarr/internal/store/vault"
)

func startDelivering(t *testing.T, k Keeper) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() {
		if err := k.Deliver(ctx, nil); err != nil {
			t.Error(err)
		}
	})
	stop = func() {
		cancel()
		running.Wait()
	}
	t.Cleanup(stop)
	return stop
}

func awaitUploads(t *testing.T, k Keeper, holds func(Uploads) bool) (uploads Uploads) {
	t.Helper()
	if err := wait.PollUntilContextTimeout(t.Context(), 10*time.Millisecond, time.Minute,
		true, func(context.Context) (found bool, _ error) {
			uploads, found = k.Uploads()
			return found && holds(uploads), nil
		}); err != nil {
		t.Fatalf("the uploads stay at %+v", uploads)
	}
	return uploads
}

func TestRefusedUploadsAreReportedAndMadeUpFor(t *testing.T) {
	s3 := startS3(t)
	k := newServer(t, vault.NewKey(), s3)
	for second := range 4 {
		onDisk(t, k, scheduledName(second), marked(t, k, second))
	}
	s3.change(func() { s3.objects[scheduledName(0)], s3.refused = marked(t, k, 0), []string{http.MethodPut} })
	stop := startDelivering(t, k)
	if uploads := awaitUploads(t, k, func(u Uploads) bool {
		return u.Pending == 2
	}); !strings.Contains(uploads.Failure, "Access Denied") || uploads.Last != "" {
		t.Errorf("with a bucket that refuses: %+v", uploads)
	}
	onDemand, err := Inspect(onDisk(t, k, "on-demand-s-1700000001", marked(t, k, 1)))
	must(t, err)
	if handed, err := k.HandOver(onDemand, ""); !handed {
		t.Fatalf("it was not handed over: %v", err)
	}
	awaitUploads(t, k, func(u Uploads) bool { return u.Pending == 3 })

	s3.change(func() { s3.refused = nil })
	uploads := awaitUploads(t, k, func(u Uploads) bool { return u.Failure == "" })
	if want := []string{scheduledName(2), scheduledName(3), "on-demand-s-1700000001"}; !slices.Equal(s3.names(), want) {
		t.Errorf("the bucket has %v, want %v", s3.names(), want)
	}
	if uploads.Pending != 0 || uploads.Last != "s3://backups/"+scheduledName(3) ||
		uploads.LastTaken.Unix() != 1_700_000_003 {
		t.Errorf("after catching up: %+v", uploads)
	}

	// A start sends only what is new, even with a key that cannot look.
	stop()
	s3.change(func() { s3.refused = []string{http.MethodGet} })
	onDisk(t, k, scheduledName(4), marked(t, k, 4))
	stop = startDelivering(t, k)
	awaitUploads(t, k, func(u Uploads) bool { return u.LastTaken.Unix() == 1_700_000_004 && u.PruneFailure != "" })
	stop()
	if s3.puts != 4 {
		t.Errorf("4 snapshots took %d uploads", s3.puts)
	}
	k.Control.Snapshots.S3.Folder = "another"
	if uploads, found := k.Uploads(); found || uploads.Last != "" {
		t.Errorf("another folder has %+v", uploads)
	}
}

func TestWhatTheBucketHasIsNotSentAgain(t *testing.T) {
	s3 := startS3(t)
	k := newServer(t, vault.NewKey(), s3)
	onDisk(t, k, scheduledName(0), marked(t, k, 0))
	s3.change(func() { s3.objects[scheduledName(0)] = marked(t, k, 0) })
	startDelivering(t, k)
	awaitUploads(t, k, func(u Uploads) bool { return u.Last != "" })
	s3.change(func() {
		if s3.puts != 0 {
			t.Errorf("it took %d uploads", s3.puts)
		}
	})
}
