package yamltext

import (
	"fmt"
	"strings"
	"testing"
)

func TestLocateFindsTheLineAtFault(t *testing.T) {
	for _, c := range []struct {
		text string
		line int
		want string
	}{
		{"a:\n  b: 1\n\tc: 2\nd: 3", 3, "indent with spaces"},
		{"a: 1\nb: c: d\ne: 2", 2, "check the indentation"},
		{"a:1\n\nb: 2", 1, "with a colon and a space"},
		{"a:1\n\n# comment\nb: 2", 1, "with a colon and a space"},
		{"a=1\nb: 2", 1, "with a colon and a space"},
		{"a: 1\n---\ntoken: *hunter2\nb: 2", 3, "starts with * in quotes"},
		{"a: 1\nb: *.example.com", 2, "starts with * in quotes"},
		{"a: 1\nb: \"open\nc: 2", 2, "unexpected end of stream"},
	} {
		_, err := Parse([]byte(c.text))
		if err == nil {
			t.Fatalf("%q is valid", c.text)
		}
		line, message := Locate([]byte(c.text), err)
		if line != c.line || !strings.Contains(message, c.want) || strings.Contains(message, "hunter2") {
			t.Errorf("%q: got line %d: %s", c.text, line, message)
		}
	}
}

func TestScalarIsWhatWasTyped(t *testing.T) {
	for _, c := range []struct{ typed, want, problem string }{
		{"0640", "0640", ""},
		{"1.10", "1.10", ""},
		{"~", "", ""},
		{`"null"`, "null", ""},
		{"!!str 007", "007", ""},
		{"*first", "shared", ""},
		{"'“a”'", "“a”", ""},
		{"“a”", "", "typographic quotes"},
		{"!secret", "", "starts with !"},
		{"&secret", "", "starts with &"},
		{"{a: b}", "", "not a mapping"},
		{"[a]", "", "not a list"},
	} {
		roots, err := Parse([]byte("---\n---\n- &first shared\n- " + c.typed))
		if err != nil || len(roots) != 1 {
			t.Fatalf("%s: got %d documents, %v", c.typed, len(roots), err)
		}
		got, err := Scalar(roots[0].Content[1])
		if got != c.want || (err == nil) != (c.problem == "") || !strings.Contains(fmt.Sprint(err), c.problem) {
			t.Errorf("%s: got %q, %v", c.typed, got, err)
		}
	}
}
