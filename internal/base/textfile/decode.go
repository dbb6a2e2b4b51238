package textfile

import (
	"bytes"
	"fmt"
	"regexp"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// yamlDirective matches a %YAML line with the --- that must follow it.
var yamlDirective = regexp.MustCompile(`(?m)^%YAML[ \t]+1\.\d+([ \t].*)?\n([ \t]*(#.*)?\n|%TAG.*\n)*---`)

// LineError says which line of a file is not text.
type LineError struct {
	Line int
	// Problem completes a sentence whose subject is the line.
	Problem string
}

func (e LineError) Error() string { return fmt.Sprintf("line %d %s", e.Line, e.Problem) }

// Decode returns UTF-8 with LF line ends and no byte order mark. It takes UTF-8, and
// UTF-16 with a mark, with LF, CRLF or CR line ends. An error names the line but never quotes it.
//
// A %YAML directive becomes a comment, because the YAML libraries refuse any version but 1.1.
func Decode(raw []byte) ([]byte, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), raw)
	if err != nil {
		return nil, err
	}
	if bytes.IndexByte(text, '\r') >= 0 {
		text = bytes.ReplaceAll(bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n"))
	}
	// The text is a copy already, and only shrinks.
	clean, number := text[:0], 0
	for line := range bytes.Lines(text) {
		number++
		switch {
		case bytes.IndexByte(line, 0) >= 0:
			return nil, LineError{number, "has a NUL byte, so this is not text: save the file as UTF-8"}
		case !utf8.Valid(line):
			return nil, LineError{number, "is not valid UTF-8: save the file as UTF-8"}
		}
		// Joining files leaves marks at the start of later lines too.
		clean = append(clean, bytes.TrimLeft(line, "\uFEFF")...)
	}
	// The search is slow for a large file.
	if bytes.Contains(clean, []byte("%YAML")) {
		for _, match := range yamlDirective.FindAllIndex(clean, -1) {
			clean[match[0]] = '#'
		}
	}
	return clean, nil
}
