package oci

import (
	"archive/tar"
	"encoding/json"
	"errors"
	"io"

	"github.com/klauspost/compress/zstd"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

// dockerImage is an entry of the manifest.json that `docker load` reads.
type dockerImage struct {
	Config   string
	RepoTags []string
	Layers   []string
}

// Export rewrites an archive from Write in the form of `docker save`, which any
// runtime loads: with a manifest.json, and without zstd, which Docker before 23
// cannot read. The images keep their IDs.
func Export(w io.Writer, archive io.Reader) error {
	source, err := readLayout(archive)
	if err != nil {
		return err
	}
	var index ocispec.Index
	if err := json.Unmarshal(source[ocispec.ImageIndexFile], &index); err != nil {
		return err
	}
	result := layout{ocispec.ImageLayoutFile: source[ocispec.ImageLayoutFile]}
	plainLayers := map[digest.Digest]ocispec.Descriptor{}
	var images []dockerImage
	for i, entry := range index.Manifests {
		var manifest ocispec.Manifest
		if err := json.Unmarshal(source[blobPath(entry.Digest)], &manifest); err != nil {
			return err
		}
		image := dockerImage{
			Config:   blobPath(manifest.Config.Digest),
			RepoTags: []string{entry.Annotations[containerdNameAnnotation]},
		}
		result[image.Config] = source[image.Config]
		for j, layer := range manifest.Layers {
			if _, done := plainLayers[layer.Digest]; !done {
				plain, err := zstd.DecodeTo(nil, source[blobPath(layer.Digest)])
				if err != nil {
					return err
				}
				plainLayers[layer.Digest] = result.addBlob(ocispec.MediaTypeImageLayer, plain)
			}
			manifest.Layers[j] = plainLayers[layer.Digest]
			image.Layers = append(image.Layers, blobPath(manifest.Layers[j].Digest))
		}
		encoded, err := json.Marshal(manifest)
		if err != nil {
			return err
		}
		rewritten := result.addBlob(entry.MediaType, encoded)
		index.Manifests[i].Digest, index.Manifests[i].Size = rewritten.Digest, rewritten.Size
		images = append(images, image)
	}
	result[ocispec.ImageIndexFile], err = json.Marshal(index)
	if err != nil {
		return err
	}
	result["manifest.json"], err = json.Marshal(images)
	if err != nil {
		return err
	}
	return result.writeTar(w)
}

func readLayout(r io.Reader) (layout, error) {
	files, archive := layout{}, tar.NewReader(r)
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return files, nil
		}
		if err != nil {
			return nil, err
		}
		files[header.Name], err = io.ReadAll(archive)
		if err != nil {
			return nil, err
		}
	}
}
