package containerd

import (
	"bytes"
	"compress/gzip"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

func unpacked(t *testing.T, content []byte) ([]byte, error) {
	path := filepath.Join(t.TempDir(), "images.tar")
	if err := os.WriteFile(path, content, 0o600); err != nil {
		t.Fatal(err)
	}
	archive, err := openArchive(path)
	if err != nil {
		return nil, err
	}
	defer archive.Close()
	return io.ReadAll(io.LimitReader(archive, 16<<20))
}

// FuzzOpenArchive ends where containerd's own reader of tar files takes over.
func FuzzOpenArchive(f *testing.F) {
	for _, seed := range []string{
		"", "oci-layout\x00", "BZh91AY&SY", "\x04\x22\x4d\x18\x64\x70", "\x02\x21\x4c\x18\xff\xff\xff\x7f",
		"\x28\xb5\x2f\xfd\x00\xf8", "\x1f\x8b\x08",
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, content []byte) {
		// Whatever it is, it must end without a crash.
		_, _ = unpacked(t, content)
		var packed bytes.Buffer
		zstandard, _ := zstd.NewWriter(&packed, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithZeroFrames(true))
		for _, packer := range []io.WriteCloser{gzip.NewWriter(&packed), lz4.NewWriter(&packed), zstandard} {
			packed.Reset()
			if _, err := packer.Write(content); err != nil || packer.Close() != nil {
				t.Fatal(err)
			}
			if got, err := unpacked(t, packed.Bytes()); err != nil || !bytes.Equal(got, content) {
				t.Fatalf("%T: %q, %v", packer, got, err)
			}
		}
	})
}
