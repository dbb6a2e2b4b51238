package payload

import (
	"archive/tar"
	"bufio"
	"bytes"
	"io"

	"github.com/klauspost/compress/zstd"

	"knarr/internal/release"
)

// WithAddonProgram passes use the executable inside the add-ons' images.
func WithAddonProgram(use func(io.Reader) error) error {
	archive, err := bundle{embedded}.open(release.Image{Name: "addons"}.File())
	if err != nil {
		return err
	}
	defer archive.Close()
	// The one layer is the one compressed entry.
	blobs := tar.NewReader(archive)
	for {
		if _, err := blobs.Next(); err != nil {
			return err
		}
		blob := bufio.NewReader(blobs)
		if magic, _ := blob.Peek(4); bytes.Equal(magic, []byte{0x28, 0xb5, 0x2f, 0xfd}) {
			return withFileOfLayer(blob, "addons", use)
		}
	}
}

func withFileOfLayer(compressed io.Reader, name string, use func(io.Reader) error) error {
	decoder, err := zstd.NewReader(compressed)
	if err != nil {
		return err
	}
	defer decoder.Close()
	files := tar.NewReader(decoder)
	for {
		header, err := files.Next()
		if err != nil {
			return err
		}
		if header.Name == name {
			return use(files)
		}
	}
}
