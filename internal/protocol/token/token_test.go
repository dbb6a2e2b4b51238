package token

import (
	"math/rand/v2"
	"strings"
	"testing"
)

func TestParse(t *testing.T) {
	hash := strings.Repeat("ab", 32)
	for text, want := range map[string]Token{
		"secret":                                {Secret: "secret"},
		" with:colon\r\n":                       {Secret: "with:colon"},
		"K10looks-secure":                       {Secret: "K10looks-secure"},
		"K10" + hash + "::server:a:b":           {hash, "server", "a:b"},
		"K10" + strings.ToUpper(hash) + "::a.b": {hash, "", "a.b"},
		"K10::node:x":                           {"", "node", "x"},
	} {
		if got, err := Parse(text); err != nil || got != want {
			t.Errorf("Parse(%q) = %v, %v; want %v", text, got, err, want)
		}
	}
	for _, text := range []string{"", " \n", "K10abc::server:private", "K10" + hash + "::server:"} {
		if _, err := Parse(text); err == nil || strings.Contains(err.Error(), "private") {
			t.Errorf("Parse(%q) gave the error %v", text, err)
		}
	}
}

func TestEncodedTokensParseBack(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pieces := []string{"K10", ":", "::", "a", "ü", "%", "$", ".", "x y"}
	for range 2000 {
		want := Token{CAHash: HashCA([]byte{byte(random.Uint32())}), User: ServerUser}
		for range 1 + random.IntN(6) {
			want.Secret += pieces[random.IntN(len(pieces))]
		}
		if got, err := Parse(want.Encode()); err != nil || got != want {
			t.Fatalf("%v came back as %v, %v", want, got, err)
		}
	}
}
