package textfile

import (
	"errors"
	"io/fs"
	"math/rand"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"testing/quick"
	"unicode/utf8"

	xencoding "golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
)

func TestDecodeEveryEncodingAndLineEnd(t *testing.T) {
	const want = "token: sécret\n\nnode-name: 船 ⛵ 𝄞 \uFFFD\n"
	for name, enc := range map[string]xencoding.Encoding{
		"UTF-8":           unicode.UTF8,
		"UTF-8 marked":    unicode.UTF8BOM,
		"UTF-16LE marked": unicode.UTF16(unicode.LittleEndian, unicode.UseBOM),
		"UTF-16BE marked": unicode.UTF16(unicode.BigEndian, unicode.UseBOM),
	} {
		for _, end := range []string{"\n", "\r\n", "\r"} {
			raw, err := enc.NewEncoder().Bytes([]byte(strings.ReplaceAll(want, "\n", end)))
			if err != nil {
				t.Fatal(err)
			}
			if got, err := Decode(raw); err != nil || string(got) != want {
				t.Errorf("%s with %q: got %q, %v", name, end, got, err)
			}
		}
	}
}

func TestDecodeJoinedFiles(t *testing.T) {
	if got, err := Decode([]byte("\uFEFFa\r\n\uFEFFb\r\n")); err != nil || string(got) != "a\nb\n" {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestDecodeNamesTheBadLine(t *testing.T) {
	for raw, want := range map[string]string{
		"a\r\nb\rcaf\xe9\n":   "line 3 is not valid UTF-8",
		"first\nsec\x00ond\n": "line 2 has a NUL",
		"a\x00b\x00":          "line 1 has a NUL",
	} {
		if _, err := Decode([]byte(raw)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Decode(%q) = %v, want %q", raw, err, want)
		}
	}
}

func TestDecodeGivesCleanTextOrAnError(t *testing.T) {
	const awkward = "\x00\r\n\xff\xfe\xef\xbb\xbf\xd8a"
	clean := func(picks []byte) bool {
		raw := picks[:len(picks)%9]
		for i, pick := range raw {
			raw[i] = awkward[int(pick)%len(awkward)]
		}
		text, err := Decode(raw)
		if err != nil {
			return text == nil
		}
		again, err := Decode(text)
		return err == nil && string(again) == string(text) && utf8.Valid(text) &&
			!strings.ContainsAny(string(text), "\r\x00")
	}
	if err := quick.Check(clean, &quick.Config{MaxCount: 5000, Rand: rand.New(rand.NewSource(1))}); err != nil {
		t.Error(err)
	}
}

func TestRead(t *testing.T) {
	dir := t.TempDir()
	file, pipe := filepath.Join(dir, "file"), filepath.Join(dir, "pipe")
	if err := errors.Join(os.WriteFile(file, []byte("ab\r\n"), 0o600), syscall.Mkfifo(pipe, 0o600)); err != nil {
		t.Fatal(err)
	}
	for path, want := range map[string]string{file: "ab\n", os.DevNull: ""} {
		if got, err := Read(path, 4); err != nil || string(got) != want {
			t.Errorf("Read(%s) = %q, %v", path, got, err)
		}
	}
	for path, want := range map[string]string{
		file:                "limit of 3 bytes",
		"/proc/self/status": "limit of 3 bytes",
		pipe:                "is a pipe",
		dir:                 "is a directory",
	} {
		_, err := Read(path, 3)
		if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), path) {
			t.Errorf("Read(%s) = %v, want %q", path, err, want)
		}
	}
	if _, err := Read(filepath.Join(dir, "missing"), 3); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("missing file: %v", err)
	}
}
