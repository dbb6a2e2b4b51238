package oci

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestInRegistry(t *testing.T) {
	for _, c := range []struct{ registry, image, want string }{
		{"", "nginx", "nginx"},
		{"mirror.test", "nginx:1.27", "mirror.test/nginx:1.27"},
		{"mirror.test", "library/nginx", "mirror.test/library/nginx"},
		{"mirror.test", "other.test/nginx", "other.test/nginx"},
		{"mirror.test", "host:5000/nginx", "host:5000/nginx"},
		{"mirror.test", "localhost/knarr/pause:builtin", "localhost/knarr/pause:builtin"},
	} {
		if got := InRegistry(c.registry, c.image); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

func TestReadListGoesOnAfterABadLine(t *testing.T) {
	path := filepath.Join(t.TempDir(), "images.txt")
	text := "# images\r\n nginx # web\r\nlocalhost/knarr/pause:builtin\r\ntwo words\r\nother.test/a:1\r\nUPPER\r\n"
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	names, err := ReadList(path)
	if want := []string{"docker.io/library/nginx:latest", "other.test/a:1"}; !slices.Equal(names, want) {
		t.Errorf("got %q, want %q", names, want)
	}
	if err == nil || !strings.HasPrefix(err.Error(), path+":4: ") {
		t.Errorf("got %v, want an error on line 4", err)
	}
}
