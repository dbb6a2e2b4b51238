package tunnel

import (
	"io"
	"net"
	"strings"
	"testing"
)

func FuzzReadLine(f *testing.F) {
	for _, seed := range []string{":10250\nrest", "volumes\n", "\n", "no end", strings.Repeat("x", maxLineBytes) + "\n"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		input := strings.NewReader(text)
		got, err := readLine(input)
		line, rest, ended := strings.Cut(text, "\n")
		if fits := ended && len(line) < maxLineBytes; (err == nil) != fits ||
			fits && (got != line || input.Len() != len(rest)) {
			t.Fatalf("it gave %q and %v, leaving %d bytes", got, err, input.Len())
		}
	})
}

// FuzzNodesFrames sends a server anything at all. Its session must end with the connection.
func FuzzNodesFrames(f *testing.F) {
	const (
		open = "\x00\x01\x00\x01\x00\x00\x00\x02\x00\x00\x00\x00"
		data = "\x00\x00\x00\x00\x00\x00\x00\x01\xff\xff\xff\xff"
		ping = "\x00\x02\x00\x01\x00\x00\x00\x00\x00\x00\x00\x07"
	)
	for _, seed := range []string{open, data, ping + ping, "GET / HTTP/1.1\r\n"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, frames []byte) {
		serverEnd, nodeEnd := net.Pipe()
		session, err := NewSession(serverEnd)
		if err != nil {
			t.Fatal(err)
		}
		go func() { _, _ = io.Copy(io.Discard, nodeEnd) }()
		_, _ = nodeEnd.Write(frames) // the server may hang up first
		nodeEnd.Close()
		<-session.Done()
		if _, err := session.Dial(":10250"); err == nil {
			t.Fatal("a tunnel that has ended took a connection")
		}
	})
}
