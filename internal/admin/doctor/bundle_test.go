package doctor

import (
	"strings"
	"testing"
)

func TestSecretsAreMasked(t *testing.T) {
	for text, want := range map[string]string{
		"the key is hush-hush.":                         "the key is ********.",
		"postgres://user:word@db.test/knarr":            "postgres://********db.test/knarr",
		"K10" + strings.Repeat("a", 64) + "::server:xy": "K10********",
		"joined with abcdef.0123456789abcdef":           "joined with ********",
		"Authorization: Bearer abc":                     "Authorization: Bearer ********",
		`{"password": "abc"}`:                           `{"password": "********"}`,
		"--etcd-s3-api-key=abc --debug":                 "--etcd-s3-api-key=******** --debug",
		"eyJa.b.c":                                      "eyJ********",
		"PRIVATE KEY-----\nabc\n-----END":               "PRIVATE KEY-----********",
		"node a is Ready at https://10.0.0.1:6443":      "node a is Ready at https://10.0.0.1:6443",
	} {
		if got := mask(text, []string{"hush-hush"}); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
