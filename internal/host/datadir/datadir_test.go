package datadir

import (
	"fmt"
	"strings"
	"testing"

	"knarr/internal/base/atomicfile"
)

func TestOnlyKnownFormatsAreOpened(t *testing.T) {
	for content, want := range map[string]string{
		"1\n": "", "1\r\n": "", "2\n": "written by a newer knarr", "0": "is damaged", "": "is damaged",
	} {
		dir := t.TempDir()
		if err := atomicfile.Write(dir+"/agent/format", []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		err := prepare(dir, []string{"server", "agent"})
		if (err == nil) != (want == "") || !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%q: got %v", content, err)
		}
		if created := Formats(dir)["server"] == Format; created != (err == nil) {
			t.Errorf("%q: the other part was created: %t", content, created)
		}
	}
}

func TestAnotherProgramsDataIsRefused(t *testing.T) {
	for _, c := range []struct {
		entries []string
		refused bool
	}{
		{[]string{"server/manifests/app.yaml", "server/token", "agent/images/a.tar", "agent/.keep"}, false},
		{[]string{"server/db/state.db", "server/format"}, false},
		{[]string{"server/db/lost+found/file"}, false},
		{[]string{"k3s/server/db/state.db"}, false},
		{[]string{"server/db/state.db"}, true},
		{[]string{"server/format", "agent/kubelet.kubeconfig"}, true},
	} {
		t.Chdir(t.TempDir())
		for _, entry := range c.entries {
			if err := atomicfile.Write(entry, nil, 0o600); err != nil {
				t.Fatal(err)
			}
		}
		if err := CheckIsOurs(".", "server", "agent"); (err != nil) != c.refused {
			t.Errorf("%q: got %v", c.entries, err)
		}
	}
}
