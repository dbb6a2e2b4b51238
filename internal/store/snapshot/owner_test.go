package snapshot

import (
	"bytes"
	"errors"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"knarr/internal/base/atomicfile"
	"knarr/internal/protocol/token"
	"knarr/internal/store/vault"
)

func TestOnlyOwnSnapshotsArePruned(t *testing.T) {
	s3, key := startS3(t), vault.NewKey()
	k := newServer(t, key, s3)
	// The token has been rotated since the unmarked ones.
	file := k.Control.Runtime.TokenFile
	must(t, os.Rename(file, token.FormerFile(file, 1)), os.WriteFile(file, []byte("newer\n"), 0o600))
	// It was restored between the first two entries.
	marker, founded := filepath.Join(k.Control.ServerDir(), "initialized"), time.Unix(1_700_000_001, 0)
	must(t, os.WriteFile(marker, nil, 0o600), os.Chtimes(marker, founded, founded))
	var kept []string
	for second, c := range []struct {
		content func(second int) []byte
		stays   bool
	}{
		{func(s int) []byte { return unmarked(t, key, s) }, true},
		{func(int) []byte { return []byte("k3s's") }, true},
		{func(int) []byte { return nil }, true},
		{func(s int) []byte { return unmarked(t, vault.NewKey(), s) }, true},
		{func(s int) []byte { return marked(t, newServer(t, vault.NewKey(), s3), s) }, true},
		{func(s int) []byte { return marked(t, newServer(t, key, s3), s) }, true},
		{func(s int) []byte { return unmarked(t, key, s) }, false},
		{func(s int) []byte { return marked(t, k, s) }, false},
		{func(s int) []byte { return marked(t, k, s) }, true},
		{func(s int) []byte { return marked(t, k, s) }, true},
		// Newer ones of another's do not count toward the retention.
		{func(s int) []byte { return marked(t, newServer(t, vault.NewKey(), s3), s) }, true},
	} {
		name, content := scheduledName(second), c.content(second)
		s3.change(func() { s3.objects[name] = content })
		onDisk(t, k, name, content)
		if c.stays {
			kept = append(kept, name)
		}
	}
	_, err := k.Prune(t.Context(), "etcd-snapshot")
	files, globErr := fs.Glob(os.DirFS(k.Control.Snapshots.Dir), "*")
	must(t, err, globErr)
	if !slices.Equal(s3.names(), kept) || !slices.Equal(files, kept) {
		t.Errorf("S3 has %v\nthe disk %v\nwant     %v", s3.names(), files, kept)
	}
	if newest, _, err := k.Newest(t.Context()); newest.Name != scheduledName(9) {
		t.Errorf("the newest is %q, %v", newest.Name, err)
	}
}

func TestAnUploadReplacesNothing(t *testing.T) {
	for name, restrict := range map[string]func(*fakeS3){
		"all is allowed":          func(*fakeS3) {},
		"the key may not read":    func(s *fakeS3) { s.refused = []string{http.MethodGet} },
		"there are no conditions": func(s *fakeS3) { s.noConditions = true },
	} {
		s3 := startS3(t)
		k := newServer(t, vault.NewKey(), s3)
		own, theirs := marked(t, k, 0), marked(t, newServer(t, vault.NewKey(), s3), 0)
		s3.change(func() {
			restrict(s3)
			s3.objects[scheduledName(0)] = theirs
		})
		location, err := k.Upload(t.Context(), onDisk(t, k, scheduledName(0), own))
		must(t, err)
		s3.change(func() { s3.refused = nil })
		_, err = k.Delete(t.Context(), scheduledName(0))
		must(t, err)
		s3.change(func() {
			if location != "s3://backups/"+scheduledName(1) || !bytes.Equal(s3.objects[scheduledName(0)], theirs) ||
				!bytes.Equal(s3.objects[scheduledName(1)], own) {
				t.Errorf("%s: it went to %s, and the bucket has %q", name, location, s3.objects)
			}
		})
	}
}

func TestAFileIsNotReplaced(t *testing.T) {
	from, to := filepath.Join(t.TempDir(), "from"), filepath.Join(t.TempDir(), "to")
	must(t, atomicfile.Write(from, []byte("new"), 0o600), atomicfile.Write(to, []byte("old"), 0o600))
	err := moveUnlessTaken(from, to)
	if content, _ := os.ReadFile(to); !errors.Is(err, fs.ErrExist) || string(content) != "old" {
		t.Errorf("it holds %q, %v", content, err)
	}
}
