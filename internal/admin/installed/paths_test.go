package installed

import (
	"slices"
	"strings"
	"testing"

	"knarr/pkg/daemons/config"
)

func TestOwns(t *testing.T) {
	for _, c := range []struct {
		name  string
		files map[string]string
		want  bool
	}{
		{"claimed", map[string]string{"server/format": "1\n"}, true},
		{"only the other part", map[string]string{"agent/format": "1\n", "data/lock": ""}, false},
		{"damaged", map[string]string{"server/format": "", "data/lock": ""}, true},
		{"another program's", map[string]string{"server/format": "json"}, false},
		{"another program's, with a lock", map[string]string{"server/format": "json", "data/lock": "4711"}, false},
	} {
		writeFiles(t, c.files)
		if got := Owns(&config.Node{DataDir: "."}, "server"); got != c.want {
			t.Errorf("%s: got %t", c.name, got)
		}
	}
}

func TestSharedDirsHasChildrenBeforeTheirParents(t *testing.T) {
	dirs := SharedDirs(&config.Node{DataDir: "/var/lib/knarr"})
	for i, parent := range dirs {
		if slices.ContainsFunc(dirs[i:], func(dir string) bool { return strings.HasPrefix(dir, parent+"/") }) {
			t.Errorf("%s would not be empty yet when its turn comes", parent)
		}
	}
}
