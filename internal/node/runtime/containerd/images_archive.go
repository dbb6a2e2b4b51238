package containerd

import (
	"bufio"
	"bytes"
	"compress/bzip2"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/containerd/containerd/v2/pkg/archive/compression"
	"github.com/pierrec/lz4/v4"
)

func archiveSuffixes() []string {
	return []string{".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tbz", ".tar.lz4", ".tar.zst", ".tzst"}
}

func isArchive(name string) bool {
	matches := func(suffix string) bool { return strings.HasSuffix(strings.ToLower(name), suffix) }
	return !strings.HasPrefix(name, ".") && slices.ContainsFunc(archiveSuffixes(), matches)
}

type tarStream struct {
	io.Reader
	closers []io.Closer
}

func (t tarStream) Close() error {
	for _, closer := range t.closers {
		closer.Close()
	}
	return nil
}

// openArchive picks the decompressor by content, since browsers and scripts
// often leave the wrong suffix.
func openArchive(path string) (io.ReadCloser, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	buffered := bufio.NewReader(file)
	magic, _ := buffered.Peek(4)
	switch {
	case bytes.HasPrefix(magic, []byte("BZh")):
		return tarStream{bzip2.NewReader(buffered), []io.Closer{file}}, nil
	case bytes.Equal(magic, []byte{0x04, 0x22, 0x4d, 0x18}), bytes.Equal(magic, []byte{0x02, 0x21, 0x4c, 0x18}):
		return tarStream{lz4.NewReader(buffered), []io.Closer{file}}, nil
	}
	plain, err := compression.DecompressStream(buffered)
	if err != nil {
		file.Close()
		return nil, err
	}
	return tarStream{plain, []io.Closer{plain, file}}, nil
}
