package snapshot

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"knarr/internal/base/atomicfile"
	"knarr/internal/store/vault"
	"knarr/pkg/daemons/config"
)

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// fakeS3 is one bucket.
type fakeS3 struct {
	*httptest.Server
	mu      sync.Mutex
	objects map[string][]byte
	// refused has the methods that get 403.
	refused      []string
	noConditions bool
	puts         int
}

func startS3(t *testing.T) *fakeS3 {
	s := &fakeS3{objects: map[string][]byte{}}
	s.Server = httptest.NewTLSServer(s)
	t.Cleanup(s.Close)
	return s
}

func (s *fakeS3) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	body, _ := io.ReadAll(request.Body)
	s.mu.Lock()
	defer s.mu.Unlock()
	name := strings.TrimPrefix(request.URL.Path, "/backups/")
	content, exists := s.objects[name]
	switch conditional := request.Header.Get("If-None-Match") == "*"; {
	case slices.Contains(s.refused, request.Method):
		w.WriteHeader(http.StatusForbidden)
	case name == "":
		fmt.Fprint(w, "<ListBucketResult>")
		for name, content := range s.objects {
			fmt.Fprintf(w, "<Contents><Key>%s</Key><Size>%d</Size></Contents>", name, len(content))
		}
		fmt.Fprint(w, "</ListBucketResult>")
	case conditional && s.noConditions:
		w.WriteHeader(http.StatusNotImplemented)
	case conditional && exists:
		w.WriteHeader(http.StatusPreconditionFailed)
	case request.Method == http.MethodPut:
		s.objects[name] = body
		s.puts++
	case request.Method == http.MethodDelete:
		delete(s.objects, name)
		w.WriteHeader(http.StatusNoContent)
	case !exists:
		w.WriteHeader(http.StatusNotFound)
	default:
		http.ServeContent(w, request, "", time.Now(), bytes.NewReader(content))
	}
}

func (s *fakeS3) change(do func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	do()
}

func (s *fakeS3) names() (names []string) {
	s.change(func() { names = slices.Sorted(maps.Keys(s.objects)) })
	return names
}

// newServer is a server named s of the cluster with this key. All have one token.
func newServer(t *testing.T, key vault.Key, s3 *fakeS3) Keeper {
	control := &config.Control{DataDir: t.TempDir()}
	control.SetDefaults()
	control.Snapshots.Retention = 2
	control.Snapshots.S3 = config.S3{
		Enable: true, Endpoint: s3.Listener.Addr().String(), Region: "here", Bucket: "backups",
		AccessKey: "a", SecretKey: "b", SkipVerify: true, Timeout: time.Minute,
	}
	must(t, key.Save(control), atomicfile.Write(control.Runtime.TokenFile, []byte("secret\n"), 0o600))
	return Keeper{Log: slog.New(slog.DiscardHandler), Control: control, Node: "s"}
}

func scheduledName(second int) string { return fmt.Sprint("etcd-snapshot-s-", 1_700_000_000+second) }

// marked is as much of a snapshot as uploading and pruning read, which spares the cost of sealing one.
func marked(t *testing.T, k Keeper, second int) []byte {
	writer, err := k.writer(vault.SavedKey(k.Control))
	must(t, err)
	return fmt.Appendf(nil, `{"type":%q,"created":%q,"writer":%q}`+"\n", magic,
		time.Unix(int64(1_700_000_000+second), 0).Format(time.RFC3339), writer)
}

// unmarked is a snapshot as the first release wrote it, and larger than what is read of it.
func unmarked(t *testing.T, key vault.Key, second int) []byte {
	var file bytes.Buffer
	noise := make([]byte, 2*maxKeyOffset)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	must(t, writeArchive(&file, Header{Node: "s", TokenNumber: 1, Created: time.Unix(int64(1_700_000_000+second), 0)},
		"secret", func(yield func(entry, error) bool) {
			_ = yield(entry{kind: vaultKeyEntry, value: key}, nil) && yield(entry{kind: recordEntry, value: noise}, nil)
		}))
	return file.Bytes()
}

func onDisk(t *testing.T, k Keeper, name string, content []byte) string {
	path := filepath.Join(k.Control.Snapshots.Dir, name)
	must(t, atomicfile.Write(path, content, 0o600))
	return path
}
