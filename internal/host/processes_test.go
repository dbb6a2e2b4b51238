package host

import "testing"

func TestParseStat(t *testing.T) {
	for text, want := range map[string]stat{
		"7 (knarr) S 1 7 7":   {"knarr", "S", 1},
		"7 (a) R 9 (b) Z 3 7": {"a) R 9 (b", "Z", 3},
		"7 (knarr) S":         {},
		"":                    {},
	} {
		if got := parseStat(text); got != want {
			t.Errorf("%q: got %+v", text, got)
		}
	}
}
