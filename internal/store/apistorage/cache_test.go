package apistorage

import (
	"fmt"
	goruntime "runtime"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"
	"unsafe"
	"weak"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/apiserver/pkg/apis/example"
	"k8s.io/apiserver/pkg/storage"

	"knarr/internal/store/sqlitestore"
)

// onFakeTime runs a test whose sleeps take no time.
func onFakeTime(t *testing.T, test func(*testing.T, *sqlitestore.Store)) {
	synctest.Test(t, func(t *testing.T) {
		// Upstream leaves goroutines behind that end at a timer.
		t.Cleanup(func() { time.Sleep(time.Minute) })
		store := openSQLite(t)
		heartbeat(t, store)
		test(t, store)
	})
}

// client notes what a watch brings.
type client struct {
	mu        sync.Mutex
	changes   []string
	bookmarks int
}

func follow(t *testing.T, pods *cache, from string, bookmarks bool) *client {
	options := storage.ListOptions{ResourceVersion: from, Recursive: true, Predicate: storage.Everything}
	options.Predicate.AllowWatchBookmarks = bookmarks
	changes, err := pods.Watch(t.Context(), "/pods/", options)
	must(t, err)
	c := &client{}
	go func() {
		for event := range changes.ResultChan() {
			c.note(event)
		}
		c.note(watch.Event{Type: "END"})
	}()
	return c
}

func (c *client) note(event watch.Event) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if event.Type == watch.Bookmark {
		c.bookmarks++
	} else if status, failed := event.Object.(*metav1.Status); failed {
		c.changes = append(c.changes, string(status.Reason))
	} else if object, err := meta.Accessor(event.Object); err == nil {
		c.changes = append(c.changes, fmt.Sprint(event.Type, " ", object.GetName()))
	} else {
		c.changes = append(c.changes, string(event.Type))
	}
}

func (c *client) expect(t *testing.T, bookmarks bool, changes ...string) {
	t.Helper()
	time.Sleep(time.Second)
	c.mu.Lock()
	defer c.mu.Unlock()
	if !slices.Equal(c.changes, changes) || (c.bookmarks > 0) != bookmarks {
		t.Errorf("a watch got %q and %d bookmarks, want %q", c.changes, c.bookmarks, changes)
	}
}

func TestCacheStartsWithTheFirstObject(t *testing.T) {
	onFakeTime(t, func(t *testing.T, store *sqlitestore.Store) {
		time.Sleep(time.Minute)
		pods := openPods(t, store)
		start := fmt.Sprint(pods.vacancy.since)
		plain, informer := follow(t, pods, "", false), follow(t, pods, start, true)
		follow(t, pods, "1", true).expect(t, false, "Expired", "END")
		time.Sleep(10 * time.Minute)
		informer.expect(t, true)
		if pods.current.Load() != nil || pods.ReadinessCheck() != nil {
			t.Fatal("a resource without objects has a cache, or is not ready")
		}

		// This is another server's storage.
		other := openPods(t, store)
		create(t, other, "brief", 0)
		remove(t, other, "brief")
		create(t, other, "lasting", 1000)
		changes := []string{"ADDED brief", "DELETED brief", "ADDED lasting"}
		plain.expect(t, false, changes...)
		informer.expect(t, true, changes...)
		follow(t, pods, start, false).expect(t, false, changes...)
		if stats, err := pods.Stats(t.Context()); stats.ObjectCount != 1 || stats.EstimatedAverageObjectSizeBytes < 1000 {
			t.Errorf("the statistics are %+v: %v", stats, err)
		}
	})
}

func TestWatchesEndWithAVacantResource(t *testing.T) {
	onFakeTime(t, func(t *testing.T, store *sqlitestore.Store) {
		pods := openPods(t, store)
		waiting := follow(t, pods, "", false)
		pods.stop()
		waiting.expect(t, false, "END")
	})
}

// cachedText points to a part of the cache's own copy of a pod.
func cachedText(t *testing.T, pods *cache, name, resourceVersion string) weak.Pointer[byte] {
	var pod example.Pod
	must(t, pods.Get(t.Context(), "/pods/a/"+name, storage.GetOptions{ResourceVersion: resourceVersion}, &pod))
	return weak.Make(unsafe.StringData(pod.Annotations["text"]))
}

func TestHistoryIsReleasedUnnoticed(t *testing.T) {
	for name, vacant := range map[string]bool{"after a vacancy": true, "with objects from the start": false} {
		t.Run(name, func(t *testing.T) {
			onFakeTime(t, func(t *testing.T, store *sqlitestore.Store) {
				pods := openPods(t, store)
				create(t, pods, "lasting", 0)
				if !vacant {
					pods = openPods(t, store)
				}
				time.Sleep(time.Second)
				start, err := pods.GetCurrentResourceVersion(t.Context())
				must(t, err)
				testRenewals(t, pods, fmt.Sprint(start))
			})
		})
	}
}

func testRenewals(t *testing.T, pods *cache, start string) {
	plain, informer := follow(t, pods, start, false), follow(t, pods, start, true)
	var changes []string
	for round := range 3 {
		name := fmt.Sprint("big-", round)
		created := create(t, pods, name, 300<<10)
		deleted := cachedText(t, pods, name, created)
		remove(t, pods, name)
		changes = append(changes, "ADDED "+name, "DELETED "+name)
		from := len(changes) - 1
		// Small changes go on all through the renewal.
		var resumed *client
		for step := range 30 {
			if step == 10 {
				resumed = follow(t, pods, created, false)
			}
			time.Sleep(7 * time.Second)
			small := fmt.Sprint("small-", round, "-", step)
			create(t, pods, small, 0)
			changes = append(changes, "ADDED "+small)
		}
		plain.expect(t, false, changes...)
		informer.expect(t, true, changes...)
		resumed.expect(t, false, changes[from:]...)
		follow(t, pods, created, false).expect(t, false, "Expired", "END")
		goruntime.GC()
		if deleted.Value() != nil {
			t.Errorf("%s is still in memory", name)
		}
		var all example.PodList
		options := storage.ListOptions{ResourceVersion: "0", Recursive: true, Predicate: storage.Everything}
		must(t, pods.GetList(t.Context(), "/pods/", options, &all))
		if stats, err := pods.Stats(t.Context()); len(all.Items) != 31+30*round || stats.ObjectCount != int64(len(all.Items)) {
			t.Errorf("the cache has %d pods, and counts %d: %v", len(all.Items), stats.ObjectCount, err)
		}
	}
}

func TestBurstEnded(t *testing.T) {
	const much = minHistoryBytes
	for name, test := range map[string]struct {
		periods []int64
		ends    []int
	}{
		"nothing":           {[]int64{0, 0}, nil},
		"little":            {[]int64{much / 2, 0}, nil},
		"little that sums":  {[]int64{much / 2, 0, much / 2, 0}, []int{3}},
		"one burst":         {[]int64{much, much, 0, 0}, []int{2}},
		"burst and trickle": {[]int64{10, much, 10, 10}, []int{2}},
		"steady load":       {[]int64{much, 2 * much, much, much / 2}, nil},
	} {
		var held history
		var ends []int
		for period, bytes := range test.periods {
			if held.burstEnded(bytes, min(bytes, 1)) {
				ends = append(ends, period)
			}
		}
		if !slices.Equal(ends, test.ends) {
			t.Errorf("%s: bursts end at %v, want %v", name, ends, test.ends)
		}
	}
}

func TestWhichHistoryIsWorthARenewal(t *testing.T) {
	objects := func(count int64) storage.Stats {
		return storage.Stats{ObjectCount: count, EstimatedAverageObjectSizeBytes: 500}
	}
	for name, test := range map[string]struct {
		held history
		live storage.Stats
		want bool
	}{
		"small objects that came and went": {history{bytes: 40 * 500, versions: 40}, objects(3), true},
		"small objects that stay":          {history{bytes: 40 * 500, versions: 40}, objects(40), false},
		"a few changes":                    {history{bytes: 10 * 500, versions: 10}, objects(3), false},
		"one large object":                 {history{bytes: minHistoryBytes, versions: 1}, objects(3), true},
		"little beside the objects":        {history{bytes: minHistoryBytes, versions: 600}, objects(10_000), false},
	} {
		if got := test.held.outweighs(test.live); got != test.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}
