package bundle

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func TestOnlyABundleIsReplaced(t *testing.T) {
	t.Chdir(t.TempDir())
	err := errors.Join(os.WriteFile("own.tar", mark(), 0o600),
		os.WriteFile("saved.tar", []byte("docker save"), 0o600), os.Symlink("saved.tar", "link.tar"))
	if err != nil {
		t.Fatal(err)
	}
	if MakeWay(io.Discard, "link.tar", hasMark) == nil {
		t.Error("a link was not refused")
	}
	for _, path := range []string{"own.tar", "saved.tar", "absent.tar"} {
		if err := MakeWay(io.Discard, path, hasMark); err != nil {
			t.Error(err)
		}
	}
	if got, _ := filepath.Glob("*"); !slices.Equal(got, []string{"link.tar", "own.tar", "saved.tar.before-knarr"}) {
		t.Errorf("the directory holds %v", got)
	}
}
