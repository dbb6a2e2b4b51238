package volumes

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
)

func TestNoPathLeadsOutOfTheVolume(t *testing.T) {
	top := t.TempDir()
	root := filepath.Join(top, "root")
	own, err := create(root, "pvc-1", "pvc-1_a")
	if err != nil {
		t.Fatal(err)
	}
	kept := []string{top + "/outside/file", top + "/pvc-1_a/file", root + "/pvc-2_a/file", root + "/pvc-11_a/file"}
	for _, path := range kept {
		if os.MkdirAll(filepath.Dir(path), 0o700) != nil || os.WriteFile(path, nil, 0o600) != nil {
			t.Fatal("cannot write", path)
		}
	}
	if os.Symlink(top+"/outside", own+"/link") != nil || os.Symlink(top+"/outside", root+"/pvc-1_link") != nil {
		t.Fatal("cannot link")
	}

	random := rand.New(rand.NewPCG(1, 2))
	parts := []string{"..", ".", "", "root", "outside", "link", "file", "pvc-1_a", "pvc-1_link", "pvc-2_a", "pvc-11_a"}
	for range 2000 {
		path := []string{top, root}[random.IntN(2)]
		for range random.IntN(4) {
			path += "/" + parts[random.IntN(len(parts))]
		}
		if err := remove(root, "pvc-1", path); (err == nil) != (path == own || path == root+"/pvc-1_link") {
			t.Errorf("removing %s: %v", path, err)
		}
	}
	for _, path := range kept {
		if _, err := os.Stat(path); err != nil {
			t.Error(err)
		}
	}
	if _, err := os.Lstat(own); err == nil {
		t.Error("the volume itself is still there")
	}
}
