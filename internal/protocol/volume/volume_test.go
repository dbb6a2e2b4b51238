package volume

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func TestDirectoriesAreOnlyVolumes(t *testing.T) {
	t.Chdir(t.TempDir())
	const pv = "pvc-00000000-0000-0000-0000-000000000000"
	private := filepath.Join(PrivateDir, pv+"_b")
	err := errors.Join(
		os.Mkdir(pv+"_a", 0o700), os.MkdirAll(private, 0o700), os.Symlink(private, pv+"_b"),
		os.Symlink("films", pv+"_c"), os.WriteFile(pv+"_d", nil, 0o600),
		os.Mkdir("films", 0o700), os.Mkdir("pvc-1_a", 0o700))
	if got := Directories("."); err != nil || !slices.Equal(got, []string{pv + "_a", pv + "_b", private}) {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestRoots(t *testing.T) {
	roots := RootsIn(t.TempDir())
	err := errors.Join(
		roots.Note("pvc-1", "/b"), roots.Note("pvc-2", "/a"), roots.Note("pvc-3", "/b"), roots.Note("pvc-4", "relative"),
		roots.Note("pvc-5", "/gone"), roots.Forget("pvc-5"), roots.Forget("pvc-5"))
	if err != nil || !slices.Equal(roots.All(), []string{"/a", "/b"}) || roots.Of("pvc-2") != "/a" {
		t.Errorf("got %q, %v", roots.All(), err)
	}
}
