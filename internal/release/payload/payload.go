// Package payload holds the programs, images and licence texts that the build
// embeds in knarr. None of it stays in the heap.
package payload

import (
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"

	"github.com/klauspost/compress/zstd"

	"knarr/internal/release"
)

//go:embed files
var embedded embed.FS

var errNotBuilt = errors.New("this knarr was built without its bundled programs: build it with `make build`")

// ImageArchive is an OCI archive of built-in images.
type ImageArchive struct {
	// Name tells the archives apart. It is not an image reference.
	Name string
	// Digest is the archive's SHA-256, in hex.
	Digest string
	// Open returns a plain tar.
	Open func() (io.ReadCloser, error)
}

// Images lists the built-in images, starting with the one that every pod needs.
func Images() ([]ImageArchive, error) { return bundle{embedded}.images() }

// OpenCrictl returns the crictl executable.
func OpenCrictl() (io.ReadCloser, error) { return bundle{embedded}.decompress(release.CrictlFile) }

// OpenGatewayAPI returns the standard CRDs of Gateway API, as YAML documents.
func OpenGatewayAPI() (io.ReadCloser, error) {
	return bundle{embedded}.decompress(release.GatewayAPIFile)
}

// OpenLicenses returns the licences and notices of everything in knarr, as text.
func OpenLicenses() (io.ReadCloser, error) { return bundle{embedded}.decompress(release.LicensesFile) }

// bundle reads a payload from the directory "files" of a file system.
type bundle struct{ root fs.FS }

func (b bundle) open(name string) (io.ReadCloser, error) {
	file, err := b.root.Open(path.Join("files", name))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, errNotBuilt
	}
	return file, err
}

func (b bundle) manifest() (release.Manifest, error) {
	var content release.Manifest
	file, err := b.open(release.ManifestFile)
	if err != nil {
		return content, err
	}
	defer file.Close()
	if err := json.NewDecoder(file).Decode(&content); err != nil {
		return content, fmt.Errorf("read the list of bundled programs: %w", err)
	}
	return content, nil
}

func (b bundle) images() ([]ImageArchive, error) {
	content, err := b.manifest()
	if err != nil {
		return nil, err
	}
	var archives []ImageArchive
	for _, image := range content.Images {
		open := func() (io.ReadCloser, error) { return b.open(image.File()) }
		archives = append(archives, ImageArchive{Name: image.Name, Digest: image.SHA256, Open: open})
	}
	return archives, nil
}

// decompress returns a stream that fails at its end if zstd's checksum is wrong.
func (b bundle) decompress(name string, options ...zstd.DOption) (io.ReadCloser, error) {
	file, err := b.open(name)
	if err != nil {
		return nil, err
	}
	decoder, err := zstd.NewReader(file, append(options, zstd.WithDecoderConcurrency(1))...)
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return decompressed{decoder, file}, nil
}

type decompressed struct {
	*zstd.Decoder
	file io.Closer
}

func (d decompressed) Close() error {
	d.Decoder.Close()
	return d.file.Close()
}
