package textfile

import (
	"bytes"
	"fmt"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Decode returns UTF-8 with LF line ends and no byte order mark. It takes UTF-8, and
// UTF-16 with a mark, with LF, CRLF or CR line ends. An error names the line but never quotes it.
func Decode(raw []byte) ([]byte, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), raw)
	if err != nil {
		return nil, err
	}
	text = bytes.ReplaceAll(bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n"))
	clean, number := make([]byte, 0, len(text)), 0
	for line := range bytes.Lines(text) {
		number++
		switch {
		case bytes.IndexByte(line, 0) >= 0:
			return nil, fmt.Errorf("line %d has a NUL byte, so this is not text: save the file as UTF-8", number)
		case !utf8.Valid(line):
			return nil, fmt.Errorf("line %d is not valid UTF-8: save the file as UTF-8", number)
		}
		// Joining files leaves marks at the start of later lines too.
		clean = append(clean, bytes.TrimLeft(line, "\uFEFF")...)
	}
	return clean, nil
}
