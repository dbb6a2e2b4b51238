package options

import "testing"

func TestEncryptionTellsFalseFromUnset(t *testing.T) {
	for flags, want := range map[string]struct{ encrypt, plain bool }{
		"":                           {},
		"--secrets-encryption":       {encrypt: true},
		"--secrets-encryption=false": {plain: true},
	} {
		control := scenario{args: words("--datastore-endpoint=postgres://db/cluster " + flags)}.mustRun(t).cfg.Control
		if control.EncryptSecrets != want.encrypt || control.PlainSecrets != want.plain {
			t.Errorf("%q: EncryptSecrets is %t and PlainSecrets %t", flags, control.EncryptSecrets, control.PlainSecrets)
		}
	}
}
