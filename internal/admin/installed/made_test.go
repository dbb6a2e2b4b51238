package installed

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
)

// writeFiles makes a new directory the current one, and fills it.
func writeFiles(t *testing.T, files map[string]string) {
	t.Helper()
	t.Chdir(t.TempDir())
	for path, text := range files {
		err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o600))
		if err != nil {
			t.Fatal(err)
		}
	}
}

func TestMadeGoesByWhatIsThereNow(t *testing.T) {
	const script = "#!/bin/sh\nexec '/my bin/knarr' killall \"$@\"\n"
	writeFiles(t, map[string]string{
		"knarr": "any binary", "unit": "# Written by knarr install\n[Unit]\n", "replaced-unit": "[Unit]\n",
		"script": script, "edited-script": script + "reboot\n", "directory/file": "",
	})
	if err := errors.Join(os.Symlink("knarr", "link"), os.Symlink("unit", "other-link")); err != nil {
		t.Fatal(err)
	}
	made := map[string]bool{
		"knarr": true, "unit": true, "script": true, "link": true,
		"replaced-unit": false, "edited-script": false, "other-link": false, "directory": false, "absent": false,
	}
	var record Record
	record.Service.Binary = "knarr"
	if record.Made("knarr") {
		t.Error("a binary that another has put there counts as the installer's")
	}
	for path, want := range made {
		record.Files = []string{path}
		if got := record.Made(path); got != want {
			t.Errorf("%s: got %t", path, got)
		}
	}
}
