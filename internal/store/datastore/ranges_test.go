package datastore

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/k3s-io/kine/pkg/server"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/apis/example"
	"k8s.io/apiserver/pkg/storage"
)

func addPod(t *testing.T, s *apiStorage, name string, bytes int) {
	t.Helper()
	pod := &example.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: map[string]string{"filler": strings.Repeat("x", bytes)}},
	}
	must(t, s.Create(t.Context(), "/pods/"+name, pod, nil, 0))
}

func listPage(t *testing.T, s *apiStorage, limit int64, from string) (page example.PodList) {
	t.Helper()
	options := storage.ListOptions{Recursive: true, Predicate: storage.Everything}
	options.Predicate.Limit, options.Predicate.Continue = limit, from
	must(t, s.GetList(t.Context(), "/pods/", options, &page))
	return page
}

// With these values, a stream has several messages, and some limits fall at the end of one.
func TestPagesOfEverySizeAddUp(t *testing.T) {
	const pods = 32
	for name, open := range map[string]func(*testing.T) server.Backend{"own": ownBackend, "kine": kineBackend} {
		t.Run(name, func(t *testing.T) {
			s := newAPIStorage(t, open(t), "/registry/events")
			for i := range pods {
				addPod(t, s, fmt.Sprintf("%02d", i), chunkBytes/12)
				if whole := listPage(t, s, 0, ""); len(whole.Items) != i+1 {
					t.Errorf("with no limit, %d of %d came", len(whole.Items), i+1)
				}
			}
			for limit := int64(1); limit <= pods+1; limit++ {
				var seen int64
				for from, more := "", true; more; more = from != "" {
					page := listPage(t, s, limit, from)
					for _, pod := range page.Items {
						if pod.Name != fmt.Sprintf("%02d", seen) {
							t.Fatalf("with a limit of %d, %s came in place %d", limit, pod.Name, seen)
						}
						seen++
					}
					from = page.Continue
					if from != "" && (int64(len(page.Items)) != limit || *page.RemainingItemCount != pods-seen) {
						t.Fatalf("with a limit of %d, a page has %d, and says that %d follow %d",
							limit, len(page.Items), *page.RemainingItemCount, seen)
					}
				}
				if seen != pods {
					t.Errorf("with a limit of %d, %d of %d came", limit, seen, pods)
				}
			}
		})
	}
}

// busy has a key written between each list and its count.
type busy struct{ server.Backend }

func (b busy) Count(ctx context.Context, key, end string, revision int64) (current, count int64, err error) {
	if _, err := b.Create(ctx, "/pods/0-meanwhile", []byte("x"), 0); err != nil {
		return 0, 0, err
	}
	return b.Backend.Count(ctx, key, end, revision)
}

func TestAPageHasTheRevisionOfItsKeys(t *testing.T) {
	backend := ownBackend(t)
	s := newAPIStorage(t, busy{backend}, "")
	for _, name := range []string{"a", "b", "c"} {
		addPod(t, s, name, 0)
	}
	revision, err := backend.CurrentRevision(t.Context())
	must(t, err)
	if page := listPage(t, s, 2, ""); page.ResourceVersion != fmt.Sprint(revision) || *page.RemainingItemCount != 1 {
		t.Errorf("a page read at revision %d names %s, with %d more", revision,
			page.ResourceVersion, *page.RemainingItemCount)
	}
}

func TestAListThatIsCutOffFails(t *testing.T) {
	broken := errors.New("connection reset")
	kvs, failure := make(chan *server.KeyValue, 1), make(chan error, 1)
	kvs <- &server.KeyValue{Key: "/pods/a"}
	failure <- broken
	close(kvs)
	if _, listed, err := collect(server.ListResult{CurrentRevision: 1, KVc: kvs, Errorc: failure}); !errors.Is(err,
		broken) {
		t.Errorf("it gives %d keys and %v", len(listed), err)
	}
}
