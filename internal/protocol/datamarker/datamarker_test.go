package datamarker

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func TestMarker(t *testing.T) {
	folder := t.TempDir()
	expect := func(err error, want ...string) {
		t.Helper()
		if got := Read(folder); err != nil || !slices.Equal(got, want) {
			t.Fatalf("got %q and %v, want %q", got, err, want)
		}
	}
	expect(nil)
	made := errors.Join(os.Mkdir(filepath.Join(folder, Name), 0o700), os.Mkdir(filepath.Join(folder, "any"), 0o700))
	expect(made, "any", Name)
	expect(Add(folder, []string{"data", "two\nlines"}), "data", "two\nlines")
	expect(Add(folder, []string{"data", "a/b"}), "a/b", "data", "two\nlines")
}
