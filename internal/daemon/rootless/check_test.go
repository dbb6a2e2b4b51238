package rootless

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func TestAMissingProgramIsNamedWithItsPackage(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("PATH", dir)
	for _, name := range []string{"rootlesskit", "slirp4netns", "nsenter", "ip"} {
		if err := os.WriteFile(filepath.Join(dir, name), nil, 0o700); err != nil {
			t.Fatal(err)
		}
	}
	want := []string{"newuidmap is missing: install the uidmap package", "nft is missing: install the nftables package"}
	if got := lackingPrograms(); !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}
