package oci

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"

	"github.com/klauspost/compress/zstd"
	"github.com/opencontainers/go-digest"
)

// buildLayer returns the compressed layer and the digest of its plain form.
func buildLayer(files []File, compress Compressor) ([]byte, digest.Digest, error) {
	tree, err := withParents(files)
	if err != nil {
		return nil, "", err
	}
	var plain, compressed bytes.Buffer
	layer := tar.NewWriter(&plain)
	// Sorting also puts each directory before its content.
	for _, name := range slices.Sorted(maps.Keys(tree)) {
		if err := writeEntry(layer, name, tree[name]); err != nil {
			return nil, "", fmt.Errorf("add /%s: %w", name, err)
		}
	}
	if err := errors.Join(layer.Close(), compress(&compressed, plain.Bytes())); err != nil {
		return nil, "", err
	}
	sum := sha256.Sum256(plain.Bytes())
	return compressed.Bytes(), digest.NewDigestFromBytes(digest.SHA256, sum[:]), nil
}

// Compressor writes content in zstd's format.
type Compressor func(w io.Writer, content []byte) error

func compressQuickly(w io.Writer, content []byte) error {
	encoder, err := zstd.NewWriter(w, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1))
	if err != nil {
		return err
	}
	_, err = encoder.Write(content)
	return errors.Join(err, encoder.Close())
}

// withParents indexes files by their path without the leading slash, and adds
// the directories that they imply.
func withParents(files []File) (map[string]File, error) {
	tree := map[string]File{}
	for _, file := range files {
		name := path.Clean("/" + file.Path)[1:]
		if name == "" {
			return nil, fmt.Errorf("path %q names nothing below the root", file.Path)
		}
		if _, taken := tree[name]; taken {
			return nil, fmt.Errorf("/%s is listed twice", name)
		}
		tree[name] = file
	}
	for _, name := range slices.Sorted(maps.Keys(tree)) {
		for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
			if parent, listed := tree[dir]; !listed {
				tree[dir] = File{Mode: fs.ModeDir}
			} else if !parent.Mode.IsDir() {
				return nil, fmt.Errorf("/%s is below /%s, which is not a directory", name, dir)
			}
		}
	}
	return tree, nil
}

func writeEntry(layer *tar.Writer, name string, file File) error {
	switch {
	case file.Mode.IsDir():
		return layer.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: name + "/", Mode: unixMode(file.Mode, 0o755)})
	case file.Link != "":
		return layer.WriteHeader(&tar.Header{Typeflag: tar.TypeSymlink, Name: name, Linkname: file.Link, Mode: 0o777})
	}
	content := file.Content
	if file.Source != "" {
		var err error
		content, err = os.ReadFile(file.Source)
		if err != nil {
			return err
		}
	}
	header := &tar.Header{Typeflag: tar.TypeReg, Name: name, Mode: unixMode(file.Mode, 0o644), Size: int64(len(content))}
	if err := layer.WriteHeader(header); err != nil {
		return err
	}
	_, err := layer.Write(content)
	return err
}

// unixMode accepts the special bits in either spelling: fs.ModeSticky or 0o1000.
func unixMode(mode fs.FileMode, fallback int64) int64 {
	bits := int64(mode & 0o7777)
	if mode.Perm() == 0 {
		bits |= fallback
	}
	for flag, bit := range map[fs.FileMode]int64{fs.ModeSetuid: 0o4000, fs.ModeSetgid: 0o2000, fs.ModeSticky: 0o1000} {
		if mode&flag != 0 {
			bits |= bit
		}
	}
	return bits
}
