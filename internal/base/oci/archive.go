package oci

import (
	"archive/tar"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

// containerdNameAnnotation is where containerd looks for an image's full name.
const containerdNameAnnotation = "io.containerd.image.name"

// File is one entry of an image's file system, owned by root. It is a directory
// if Mode has fs.ModeDir, a symbolic link if Link is set, and otherwise a
// regular file. Missing parents are made with mode 0755.
type File struct {
	Path string
	// Mode without permission bits means 0755 for a directory, 0644 for a file.
	Mode fs.FileMode
	// Source names a file on disk to copy, in place of Content.
	Source  string
	Content []byte
	Link    string
}

// Image is a name and a way to run the files.
type Image struct {
	// Name is a full reference, such as localhost/knarr/pause:builtin.
	Name       string
	Entrypoint []string
	Cmd        []string
	Env        []string
	User       string
}

// Write writes a tar archive of images for Linux on arch, a GOARCH value. They
// share one layer, which holds files. The same input always gives the same bytes.
func Write(w io.Writer, arch string, files []File, images ...Image) error {
	return WriteWith(w, compressQuickly, arch, files, images...)
}

// WriteWith is Write with another compressor.
func WriteWith(w io.Writer, compress Compressor, arch string, files []File, images ...Image) error {
	if len(images) == 0 {
		return errors.New("an archive needs at least one image")
	}
	compressed, diffID, err := buildLayer(files, compress)
	if err != nil {
		return err
	}
	content := layout{ocispec.ImageLayoutFile: []byte(`{"imageLayoutVersion":"` + ocispec.ImageLayoutVersion + `"}`)}
	layer := content.addBlob(ocispec.MediaTypeImageLayerZstd, compressed)
	index := ocispec.Index{Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: ocispec.MediaTypeImageIndex}
	for _, image := range images {
		manifest, err := content.addImage(image, arch, layer, diffID)
		if err != nil {
			return fmt.Errorf("image %q: %w", image.Name, err)
		}
		index.Manifests = append(index.Manifests, manifest)
	}
	content[ocispec.ImageIndexFile], err = json.Marshal(index)
	if err != nil {
		return err
	}
	return content.writeTar(w)
}

// layout holds the files of an OCI image layout, by path.
type layout map[string][]byte

func blobPath(sum digest.Digest) string {
	return path.Join(ocispec.ImageBlobsDir, sum.Algorithm().String(), sum.Encoded())
}

func (l layout) addBlob(mediaType string, content []byte) ocispec.Descriptor {
	sum := digest.FromBytes(content)
	l[blobPath(sum)] = content
	return ocispec.Descriptor{MediaType: mediaType, Digest: sum, Size: int64(len(content))}
}

func (l layout) addImage(
	image Image, arch string, layer ocispec.Descriptor, diffID digest.Digest,
) (ocispec.Descriptor, error) {
	if image.Name == "" {
		return ocispec.Descriptor{}, errors.New("the name is empty")
	}
	platform := ocispec.Platform{OS: "linux", Architecture: arch}
	config, err := json.Marshal(ocispec.Image{
		Platform: platform,
		Config:   ocispec.ImageConfig{Entrypoint: image.Entrypoint, Cmd: image.Cmd, Env: image.Env, User: image.User},
		RootFS:   ocispec.RootFS{Type: "layers", DiffIDs: []digest.Digest{diffID}},
	})
	if err != nil {
		return ocispec.Descriptor{}, err
	}
	manifest, err := json.Marshal(ocispec.Manifest{
		Versioned: specs.Versioned{SchemaVersion: 2},
		MediaType: ocispec.MediaTypeImageManifest,
		Config:    l.addBlob(ocispec.MediaTypeImageConfig, config),
		Layers:    []ocispec.Descriptor{layer},
	})
	if err != nil {
		return ocispec.Descriptor{}, err
	}
	descriptor := l.addBlob(ocispec.MediaTypeImageManifest, manifest)
	descriptor.Platform = &platform
	descriptor.Annotations = map[string]string{containerdNameAnnotation: image.Name, ocispec.AnnotationRefName: image.Name}
	return descriptor, nil
}

func (l layout) writeTar(w io.Writer) error {
	archive := tar.NewWriter(w)
	for _, name := range slices.Sorted(maps.Keys(l)) {
		if err := archive.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: int64(len(l[name]))}); err != nil {
			return err
		}
		if _, err := archive.Write(l[name]); err != nil {
			return err
		}
	}
	return archive.Close()
}
