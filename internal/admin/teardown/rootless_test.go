package teardown

import (
	"strings"
	"testing"

	"knarr/internal/base/atomicfile"
	"knarr/internal/host/datadir"
)

func TestAUsersPurgeSparesWhatIsNotKnarrs(t *testing.T) {
	home := t.TempDir()
	t.Setenv("HOME", home)
	t.Setenv("XDG_CONFIG_HOME", "")
	t.Chdir(home)
	const volume = "storage/pvc-11111111-2222-3333-4444-555555555555_default_db"
	for path, text := range map[string]string{
		datadir.UserConfigFile(): "data-dir: " + home + "\nwrite-kubeconfig: " +
			home + "/spared\netcd-snapshot-dir: " + home + "/server/db/spared\n",
		"server/format": "1", "agent/format": "1",
		"server/db/state.db": "", "data/lock": "", volume + "/rows": "",
		"spared/file": "", "server/db/spared/snapshot": "", "server/.spared/HEAD": "",
		"storage/pvc-spared/file": "", "data/cni/spared": "", "data/previous/spared": "",
	} {
		if err := atomicfile.Write(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	var out strings.Builder
	if err := UninstallRootless(t.Context(), &out, true, true); err != nil {
		t.Fatal(err)
	}
	doomed := strings.ReplaceAll(out.String(), home+"/", "")
	for _, want := range []string{
		" server/format ", " server/db/state.db ", " agent ", " data/lock ", " " + volume + " ",
	} {
		if !strings.Contains(doomed, want) {
			t.Errorf("%q is missing from: %s", want, doomed)
		}
	}
	for _, unwanted := range []string{"spared", " server ", " server/db ", "data/cni", "data/previous"} {
		if strings.Contains(doomed, unwanted) {
			t.Errorf("%q is in: %s", unwanted, doomed)
		}
	}
}
