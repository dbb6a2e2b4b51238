package logging

import (
	"bytes"
	"io"
)

const maxHeldBytes = 64 << 10

// WithoutEtcdClient drops the JSON that the apiserver's etcd client writes for each
// failed request. Its logger cannot be replaced, and the apiserver reports the same.
func WithoutEtcdClient(to io.Writer) io.Writer { return &lineFilter{to: to} }

type lineFilter struct {
	to   io.Writer
	held []byte
}

// Write never fails, since a closed log must not stop the process behind it.
func (f *lineFilter) Write(text []byte) (int, error) {
	for part := range bytes.Lines(text) {
		f.held = append(f.held, part...)
		if !bytes.HasSuffix(part, []byte("\n")) && len(f.held) < maxHeldBytes {
			break
		}
		if !bytes.HasPrefix(f.held, []byte(`{"level":`)) || !bytes.Contains(f.held, []byte(`"logger":"etcd-client"`)) {
			_, _ = f.to.Write(f.held)
		}
		f.held = f.held[:0]
	}
	return len(text), nil
}
