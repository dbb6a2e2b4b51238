package textfile

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"unicode/utf16"
	"unicode/utf8"
)

const byteOrderMark = '\uFEFF'

// An encoding reads the character at the front of raw; size 0 means invalid.
// The decoders in x/text are no use here, as they replace bad bytes silently.
type encoding struct {
	name string
	next func(raw []byte) (char rune, size int)
}

// Decode returns UTF-8 with LF line ends and no byte order mark. It takes
// UTF-8 and UTF-16 with or without a mark and UTF-32 with one, with LF, CRLF
// or CR line ends. An error names the line but never quotes it.
func Decode(raw []byte) ([]byte, error) {
	enc := detect(raw)
	text := make([]byte, 0, len(raw))
	line, previous := 1, '\n'
	for len(raw) > 0 {
		char, size := enc.next(raw)
		raw = raw[size:]
		switch {
		case size == 0:
			return nil, fmt.Errorf("line %d is not valid %s: save the file as UTF-8", line, enc.name)
		case char == 0:
			return nil, fmt.Errorf("line %d has a NUL byte, so this is not text: save the file as UTF-8", line)
		case char == byteOrderMark && (previous == '\n' || previous == '\r'):
			// Joining files leaves marks at the start of later lines too.
			continue
		case char == '\n' && previous == '\r':
		case char == '\n' || char == '\r':
			text = append(text, '\n')
			line++
		default:
			text = utf8.AppendRune(text, char)
		}
		previous = char
	}
	return text, nil
}

func detect(raw []byte) encoding {
	switch {
	// First, because this mark begins with UTF-16's.
	case bytes.HasPrefix(raw, []byte{0xFF, 0xFE, 0, 0}):
		return utf32Encoding(binary.LittleEndian)
	case bytes.HasPrefix(raw, []byte{0, 0, 0xFE, 0xFF}):
		return utf32Encoding(binary.BigEndian)
	case bytes.HasPrefix(raw, []byte{0xFF, 0xFE}):
		return utf16Encoding(binary.LittleEndian)
	case bytes.HasPrefix(raw, []byte{0xFE, 0xFF}):
		return utf16Encoding(binary.BigEndian)
	}
	// Unmarked UTF-16 shows in the zero half of each ASCII character. Asking
	// for many of them keeps a stray NUL in UTF-8 an error.
	var zeros [2]int
	for i, b := range raw {
		if b == 0 {
			zeros[i%2]++
		}
	}
	switch many := len(raw) / 4; {
	case zeros[1] > many && zeros[1] > zeros[0]:
		return utf16Encoding(binary.LittleEndian)
	case zeros[0] > many:
		return utf16Encoding(binary.BigEndian)
	}
	return encoding{"UTF-8", nextUTF8}
}

func nextUTF8(raw []byte) (rune, int) {
	char, size := utf8.DecodeRune(raw)
	if char == utf8.RuneError && size == 1 {
		return 0, 0
	}
	return char, size
}

func utf16Encoding(order binary.ByteOrder) encoding {
	return encoding{"UTF-16", func(raw []byte) (rune, int) {
		if len(raw) < 2 {
			return 0, 0
		}
		first := rune(order.Uint16(raw))
		if !utf16.IsSurrogate(first) {
			return first, 2
		}
		if len(raw) >= 4 {
			if char := utf16.DecodeRune(first, rune(order.Uint16(raw[2:]))); char != utf8.RuneError {
				return char, 4
			}
		}
		return 0, 0
	}}
}

func utf32Encoding(order binary.ByteOrder) encoding {
	return encoding{"UTF-32", func(raw []byte) (rune, int) {
		if len(raw) < 4 || !utf8.ValidRune(rune(order.Uint32(raw))) {
			return 0, 0
		}
		return rune(order.Uint32(raw)), 4
	}}
}
