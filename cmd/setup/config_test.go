package setup

import (
	"testing"

	"knarr/internal/options"
)

func TestDisplayValueShowsWhatWouldBeInvisible(t *testing.T) {
	for _, c := range []struct{ value, note, want string }{
		{"two words", "", "two words"},
		{"", "", "(not set)"},
		{"", "detected", "(detected)"},
		{"trailing ", "", `"trailing "`},
		{"two\nlines", "", `"two\nlines"`},
		{"a\tcolumn", "", `"a\tcolumn"`},
	} {
		if got := displayValue(options.Setting{Value: c.value, Note: c.note}); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}
