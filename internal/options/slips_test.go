package options

import (
	"strings"
	"testing"
)

func TestServerInFile(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, test := range []struct{ file, flags, want string }{
		{"token: a\nserver: https://a.test:6443\n", "", "config.yaml:2"},
		{"server: https://a.test:6443\nunknown: key\n", "--unset token", "config.yaml:1"},
		{"token: a\n", "", ""},
		{"server:\n", "", ""},
		// As in k3s, this flag without a role adds a server.
		{"server: https://a.test:6443\n", "--server https://b.test:6443", ""},
	} {
		writeFile(t, "config.yaml", test.file)
		got := ServerInFile(words("--config config.yaml " + test.flags))
		if !strings.HasSuffix(got, test.want) || (got == "") != (test.want == "") {
			t.Errorf("%q with %q: got %q, want %q", test.file, test.flags, got, test.want)
		}
	}
}
