package containerd

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/containerd/errdefs"
)

func loggingImporter(t *testing.T) (*importer, *strings.Builder) {
	logged := &strings.Builder{}
	return newImporter(slog.New(slog.NewTextHandler(logged, nil)), imageStore{}, t.TempDir()+"/records.json"), logged
}

func TestWhichFailuresAreTriedAgain(t *testing.T) {
	damaged := errors.New("unexpected EOF")
	for _, c := range []struct {
		name  string
		kind  sourceKind
		err   error
		loads int
		done  bool
	}{
		{"a good archive", userArchive, nil, 1, true},
		{"a damaged archive", userArchive, damaged, 1, true},
		{"a full disk", userArchive, errors.New("write: no space left on device"), 2, false},
		{"containerd is away", userArchive, errdefs.ErrUnavailable, 2, false},
		{"a built-in image", builtInArchive, damaged, 2, false},
		{"a pull", listedImage, damaged, 2, false},
	} {
		i, logged := loggingImporter(t)
		loads := 0
		one := imageSource{name: "a", stamp: "1", kind: c.kind, load: func(context.Context) (imported, error) {
			loads++
			return imported{}, c.err
		}}
		i.sync(t.Context(), []imageSource{one, one}, nil)
		done := i.sync(t.Context(), []imageSource{one}, nil)
		if loads != c.loads || done != c.done || strings.Count(logged.String(), "\n") != 1 {
			t.Errorf("%s: %d loads, done: %t, log:\n%s", c.name, loads, done, logged)
		}
		one.stamp = "2"
		i.sync(t.Context(), []imageSource{one}, nil)
		if loads != c.loads+1 {
			t.Errorf("%s: it is not read again after a change", c.name)
		}
	}
}

func TestRecordsOutlastAnIncompleteListing(t *testing.T) {
	i, _ := loggingImporter(t)
	i.records["a"] = importRecord{Stamp: "1"}
	if i.sync(t.Context(), nil, errors.New("input/output error")) || len(i.records) != 1 {
		t.Errorf("after a failed listing: %v", i.records)
	}
	if !i.sync(t.Context(), nil, nil) || len(i.records) != 0 {
		t.Errorf("after a whole listing: %v", i.records)
	}
}

func TestWhatTheImagesDirectoryOffers(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, name := range []string{"a.tar", "B.TAR.GZ", "c.tzst", ".partial.tar", ".old.txt", "d.zip", "list.txt"} {
		if err := os.WriteFile(name, []byte("nginx:1 # web\n"), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	i, logged := loggingImporter(t)
	archives, archivesErr := i.archivesIn(".")
	listed, err := i.listedIn(".")
	var names []string
	for _, found := range slices.Concat(archives, listed) {
		names = append(names, found.name)
	}
	want := []string{"B.TAR.GZ", "a.tar", "c.tzst", "docker.io/library/nginx:1"}
	if err := errors.Join(archivesErr, err); err != nil || !slices.Equal(names, want) {
		t.Errorf("got %q, %v", names, err)
	}
	if strings.Count(logged.String(), "\n") != 1 || !strings.Contains(logged.String(), "ignoring d.zip") {
		t.Errorf("it logs %s", logged)
	}
}
