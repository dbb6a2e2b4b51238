package token

import (
	"strings"
	"testing"
)

func FuzzParse(f *testing.F) {
	hash := strings.Repeat("ab", 32)
	for _, seed := range []string{
		"secret", "K10" + hash + "::server:a:b", "K10::node:x", "K10" + hash + "::a.b", "K10abc::", "K10::::", " \r\n",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		parsed, err := Parse(text)
		if err != nil {
			return
		}
		if parsed.Secret == "" || !strings.HasSuffix(strings.TrimSpace(text), parsed.Secret) {
			t.Fatalf("the secret is %q", parsed.Secret)
		}
		// As a server stores the token that it is given.
		parsed.User = ServerUser
		if again, err := Parse(parsed.Encode()); err != nil || again != parsed {
			t.Fatalf("%q came back as %q, %v", parsed, again, err)
		}
	})
}
