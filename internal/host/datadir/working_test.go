package datadir

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// plant makes files, and links for entries of the form "name -> target".
func plant(t *testing.T, entries ...string) {
	t.Helper()
	t.Chdir(t.TempDir())
	for _, entry := range entries {
		path, target, isLink := strings.Cut(entry, " -> ")
		err := os.MkdirAll(filepath.Dir(path), 0o755)
		if err == nil && isLink {
			err = os.Symlink(target, path)
		} else if err == nil {
			err = os.WriteFile(path, nil, 0o600)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
}

func TestANameThatIsTakenIsRefused(t *testing.T) {
	for _, entry := range []string{
		"data/current/report.pdf", "data/current -> 2026", "data/supervisor", "data/supervisor/notes", "data/lock/file",
	} {
		plant(t, entry)
		if err := CheckIsOurs(".", "server", "agent"); err == nil ||
			!strings.Contains(err.Error(), "knarr has not made") {
			t.Errorf("with %s: %v", entry, err)
		}
	}
	plant(t, "data/photos/one", "data/cni/multus", "data/previous/report.pdf")
	if err := CheckIsOurs(".", "server", "agent"); err != nil {
		t.Error(err)
	}
	if CheckUpgradeDirs(".") == nil {
		t.Error("an upgrade would replace data/previous")
	}
}

func TestWorkingDataIsOnlyKnarrs(t *testing.T) {
	own, users := strings.Repeat("a", 64), strings.Repeat("b", 64)
	plant(t, "data/lock", "data/supervisor", "data/"+own+"/bin/runc", "data/current -> "+own,
		"data/cni/bridge -> ../current/bin/bridge",
		"data/previous/knarr", "data/previous/.knarr.123.tmp",
		"data/"+users, "data/"+strings.Repeat("c", 64)+"/blob", "data/cni/multus",
		"data/cni/linked -> /opt/cni/bin/linked", "data/next/week", "data/photos/one")
	want := []string{"data/" + own, "data/current", "data/lock", "data/previous", "data/supervisor", "data/cni/bridge"}
	if got := WorkingData("."); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
