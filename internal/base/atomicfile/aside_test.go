package atomicfile

import (
	"errors"
	"io/fs"
	"os"
	"syscall"
	"testing"
)

func TestASpecialFileIsNeverReplaced(t *testing.T) {
	t.Chdir(t.TempDir())
	if err := syscall.Mkfifo("pipe", 0o600); err != nil {
		t.Fatal(err)
	}
	if Write("pipe", []byte("text"), 0o600) == nil || Symlink("target", "pipe") == nil {
		t.Error("it was not refused")
	}
	if info, err := os.Lstat("pipe"); err != nil || info.Mode().Type() != fs.ModeNamedPipe {
		t.Errorf("the pipe has become %v (%v)", info, err)
	}
}

func TestSettingAsideLosesNothing(t *testing.T) {
	t.Chdir(t.TempDir())
	kept := map[string]string{}
	for _, text := range []string{"first", "second", "third"} {
		err := os.WriteFile("file", []byte(text), 0o600)
		aside, asideErr := SetAside("file")
		if err := errors.Join(err, asideErr); err != nil {
			t.Fatal(err)
		}
		kept[aside] = text
	}
	if err := errors.Join(PutBack("file.before-knarr", "file"), PutBack("file.before-knarr.2", "file")); err != nil {
		t.Fatal(err)
	}
	kept["file"] = kept["file.before-knarr"]
	delete(kept, "file.before-knarr")
	for path, want := range kept {
		if got, _ := os.ReadFile(path); string(got) != want || len(kept) != 3 {
			t.Errorf("%s holds %q, not %q, of %v", path, got, want, kept)
		}
	}
}
