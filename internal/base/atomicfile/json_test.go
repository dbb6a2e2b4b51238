package atomicfile

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func TestJSONIsPrivateAndReadsBack(t *testing.T) {
	path := filepath.Join(t.TempDir(), "ports.json")
	if err := WriteJSON(path, []int{1, 2}); err != nil {
		t.Fatal(err)
	}
	expect(t, path, "[1,2]", 0o600)
	if got, found := ReadJSON[[]int](path); !found || !slices.Equal(got, []int{1, 2}) {
		t.Errorf("got %v, found: %v", got, found)
	}
}

func TestDamagedOrRemovedJSONGivesNothing(t *testing.T) {
	path := filepath.Join(t.TempDir(), "ports.json")
	for _, text := range []string{"", "[1,", `[1,"two"]`} {
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if got, found := ReadJSON[[]int](path); found || got != nil {
			t.Errorf("%q: got %v, found: %v", text, got, found)
		}
	}
	if err := errors.Join(Remove(path), Remove(path)); err != nil {
		t.Fatal(err)
	}
	if got, found := ReadJSON[[]int](path); found || Exists(path) {
		t.Errorf("after its removal: got %v, found: %v", got, found)
	}
}
