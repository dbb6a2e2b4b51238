package atomicfile

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"
)

// expect also checks that no temporary file is left beside path.
func expect(t *testing.T, path, content string, mode fs.FileMode) fs.FileInfo {
	t.Helper()
	got, readErr := os.ReadFile(path)
	info, statErr := os.Stat(path)
	entries, listErr := os.ReadDir(filepath.Dir(path))
	if err := errors.Join(readErr, statErr, listErr); err != nil {
		t.Fatal(err)
	}
	if string(got) != content || info.Mode() != mode || len(entries) != 1 {
		t.Fatalf("got %q with mode %v among %v; want %q with mode %v", got, info.Mode(), entries, content, mode)
	}
	return info
}

func write(t *testing.T, path, content string, mode fs.FileMode) fs.FileInfo {
	t.Helper()
	if err := Write(path, []byte(content), mode); err != nil {
		t.Fatal(err)
	}
	return expect(t, path, content, mode)
}

func TestWriteReplacesOnlyWhatDiffers(t *testing.T) {
	path := filepath.Join(t.TempDir(), "new", "parents", "file")
	first := write(t, path, "one", 0o600)
	if !os.SameFile(first, write(t, path, "one", 0o600)) {
		t.Error("an identical file was rewritten")
	}
	if os.SameFile(first, write(t, path, "two", 0o600)) {
		t.Error("the file was changed in place")
	}
	write(t, path, "two", 0o666)
}

func TestFailedWriteKeepsTheOldContent(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	write(t, path, "old", 0o600)
	broken := io.MultiReader(strings.NewReader("half"), iotest.ErrReader(io.ErrUnexpectedEOF))
	err := WriteFrom(path, broken, 0o644)
	if !errors.Is(err, io.ErrUnexpectedEOF) || !strings.Contains(err.Error(), path) {
		t.Errorf("got %v", err)
	}
	expect(t, path, "old", 0o600)
}

func TestFailedRenameLeavesNothing(t *testing.T) {
	parent := t.TempDir()
	write(t, filepath.Join(parent, "dir", "file"), "kept", 0o600)
	if Write(filepath.Join(parent, "dir"), nil, 0o600) == nil {
		t.Error("a directory was replaced")
	}
	if entries, err := os.ReadDir(parent); err != nil || len(entries) != 1 {
		t.Errorf("left %v, %v", entries, err)
	}
}

func TestSymlinkReplacesFilesAndLinks(t *testing.T) {
	path := filepath.Join(t.TempDir(), "link")
	write(t, path, "file", 0o600)
	for _, target := range []string{"first", "second", "second"} {
		if err := Symlink(target, path); err != nil {
			t.Fatal(err)
		}
		if got, err := os.Readlink(path); err != nil || got != target {
			t.Errorf("points at %q (%v), want %q", got, err, target)
		}
	}
}
