package snapshot

import (
	"bytes"
	"crypto/sha256"
	"strings"
	"testing"
)

func FuzzEntries(f *testing.F) {
	var stream bytes.Buffer
	for _, e := range []entry{{recordEntry, 5, "/registry/a", []byte("b")}, {fileEntry, 0o600, "manifests/a.yaml", nil}} {
		if err := e.writeTo(&stream); err != nil {
			f.Fatal(err)
		}
	}
	f.Add(stream.Bytes())
	f.Add(bytes.Repeat([]byte{0xff}, 17))
	f.Fuzz(func(t *testing.T, input []byte) {
		var again bytes.Buffer
		from := bytes.NewReader(input)
		for e, err := readEntry(from); err == nil; e, err = readEntry(from) {
			if err := e.writeTo(&again); err != nil || !bytes.HasPrefix(input, again.Bytes()) {
				t.Fatalf("%v is not written as it was read: %v", e, err)
			}
		}
	})
}

// FuzzFile adds the checksum, which would otherwise stop every input.
func FuzzFile(f *testing.F) {
	const header = `{"type":"knarr snapshot","format":1}` + "\n"
	for _, seed := range []string{
		header, strings.TrimSpace(header), `{"type":"knarr snapshot","format":-1,"created":"0"}` + "\n",
		header + "age-encryption.org/v1\n-> scrypt AAAAAAAAAAAAAAAAAAAAAA 1\n" +
			strings.Repeat("A", 43) + "\n--- " + strings.Repeat("A", 43) + "\n",
		header + "age-encryption.org/v1\n-> scrypt AAAAAAAAAAAAAAAAAAAAAA 40\n" +
			strings.Repeat("A", 43) + "\n--- " + strings.Repeat("A", 43) + "\n",
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		sum := sha256.Sum256(body)
		if _, err := verified(t, append(bytes.Clone(body), sum[:]...)); err == nil ||
			!strings.Contains(err.Error(), "/snapshot") {
			t.Fatalf("a file that was made without the token gives %v", err)
		}
	})
}
