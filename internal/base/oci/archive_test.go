package oci

import (
	"archive/tar"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// readTar returns each entry's content, and a listing in the archive's order.
func readTar(t *testing.T, archive []byte) (layout, []string) {
	t.Helper()
	files, listing := layout{}, []string{}
	reader := tar.NewReader(bytes.NewReader(archive))
	for {
		header, err := reader.Next()
		if errors.Is(err, io.EOF) {
			return files, listing
		}
		must(t, err)
		files[header.Name], err = io.ReadAll(reader)
		must(t, err)
		line := fmt.Sprintf("%s %o %s%s", header.Name, header.Mode, header.Linkname, files[header.Name])
		listing = append(listing, line)
	}
}

func blob(t *testing.T, files layout, descriptor ocispec.Descriptor) []byte {
	t.Helper()
	content := files["blobs/sha256/"+descriptor.Digest.Encoded()]
	if digest.FromBytes(content) != descriptor.Digest || int64(len(content)) != descriptor.Size {
		t.Fatalf("the blob for %+v is missing or wrong", descriptor)
	}
	return content
}

func TestImagesShareOneLayer(t *testing.T) {
	source := filepath.Join(t.TempDir(), "program")
	must(t, os.WriteFile(source, []byte("code"), 0o600))
	images := []Image{
		{Name: "localhost/a:1", Entrypoint: []string{"/a"}, User: "1:1"},
		{Name: "localhost/b:1", Entrypoint: []string{"/b"}, Env: []string{"A=1"}},
	}
	var archive bytes.Buffer
	must(t, Write(&archive, "arm64", []File{
		{Path: "/usr/bin/program", Mode: 0o555, Source: source},
		{Path: "tmp", Mode: fs.ModeDir | fs.ModeSticky | 0o777},
		{Path: "/etc/motd", Content: []byte("hello")},
		{Path: "/a", Link: "usr/bin/program"},
	}, images...))

	files, _ := readTar(t, archive.Bytes())
	var index ocispec.Index
	must(t, json.Unmarshal(files["index.json"], &index))
	// oci-layout, the index, the layer, and a manifest and a config for each image.
	if len(index.Manifests) != 2 || len(files) != 7 {
		t.Fatalf("got %d images in %d files, want 2 in 7", len(index.Manifests), len(files))
	}
	decoder, err := zstd.NewReader(nil)
	must(t, err)
	defer decoder.Close()
	for i, want := range images {
		names := index.Manifests[i].Annotations
		if names["io.containerd.image.name"] != want.Name || names[ocispec.AnnotationRefName] != want.Name {
			t.Errorf("%s is annotated with %v", want.Name, names)
		}
		var manifest ocispec.Manifest
		must(t, json.Unmarshal(blob(t, files, index.Manifests[i]), &manifest))
		var config ocispec.Image
		must(t, json.Unmarshal(blob(t, files, manifest.Config), &config))
		if got := config.Config; config.Architecture != "arm64" || got.User != want.User ||
			!slices.Equal(got.Entrypoint, want.Entrypoint) || !slices.Equal(got.Env, want.Env) {
			t.Errorf("%s has the configuration %+v", want.Name, config)
		}
		layer, err := decoder.DecodeAll(blob(t, files, manifest.Layers[0]), nil)
		must(t, err)
		if !slices.Equal(config.RootFS.DiffIDs, []digest.Digest{digest.FromBytes(layer)}) {
			t.Errorf("the diff IDs %v do not match the layer", config.RootFS.DiffIDs)
		}
		wantListing := []string{
			"a 777 usr/bin/program", "etc/ 755 ", "etc/motd 644 hello", "tmp/ 1777 ",
			"usr/ 755 ", "usr/bin/ 755 ", "usr/bin/program 555 code",
		}
		if _, listing := readTar(t, layer); !slices.Equal(listing, wantListing) {
			t.Errorf("the layer holds %q, want %q", listing, wantListing)
		}
	}
}

func TestOrderOfFilesDoesNotChangeTheBytes(t *testing.T) {
	files := []File{{Path: "a/b/c", Content: []byte("1")}, {Path: "a", Mode: fs.ModeDir | 0o700}, {Path: "z", Link: "a"}}
	var first, second bytes.Buffer
	must(t, Write(&first, "amd64", files, Image{Name: "localhost/a:1"}))
	slices.Reverse(files)
	must(t, Write(&second, "amd64", files, Image{Name: "localhost/a:1"}))
	if !bytes.Equal(first.Bytes(), second.Bytes()) {
		t.Error("the archives differ")
	}
}

func TestBadInputIsRefused(t *testing.T) {
	named := []Image{{Name: "localhost/a:1"}}
	for _, test := range []struct {
		want   string
		files  []File
		images []Image
	}{
		{"at least one image", nil, nil},
		{"name is empty", nil, []Image{{}}},
		{"nothing below the root", []File{{Path: "/"}}, named},
		{"/a is listed twice", []File{{Path: "a"}, {Path: "/a"}}, named},
		{"not a directory", []File{{Path: "a", Link: "c"}, {Path: "a/b"}}, named},
		{"add /a: open", []File{{Path: "a", Source: filepath.Join(t.TempDir(), "missing")}}, named},
	} {
		err := Write(io.Discard, "amd64", test.files, test.images...)
		if err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("got %v, want an error with %q", err, test.want)
		}
	}
}

func TestExportServesDockerAndOCIReaders(t *testing.T) {
	names := []string{"localhost/a:1", "localhost/b:1"}
	var archive, exported bytes.Buffer
	must(t, Write(&archive, "amd64", []File{{Path: "a", Content: []byte("1")}},
		Image{Name: names[0], User: "1"}, Image{Name: names[1]}))
	must(t, Export(&exported, &archive))

	files, _ := readTar(t, exported.Bytes())
	var images []dockerImage
	must(t, json.Unmarshal(files["manifest.json"], &images))
	var index ocispec.Index
	must(t, json.Unmarshal(files["index.json"], &index))
	for i, name := range names {
		var manifest ocispec.Manifest
		must(t, json.Unmarshal(blob(t, files, index.Manifests[i]), &manifest))
		var config ocispec.Image
		must(t, json.Unmarshal(blob(t, files, manifest.Config), &config))
		layer := manifest.Layers[0]
		if layer.MediaType != ocispec.MediaTypeImageLayer ||
			digest.FromBytes(blob(t, files, layer)) != config.RootFS.DiffIDs[0] {
			t.Errorf("the layer of %s is not the plain one: %+v", name, layer)
		}
		want := dockerImage{
			blobPath(manifest.Config.Digest), []string{name}, []string{blobPath(config.RootFS.DiffIDs[0])},
		}
		if fmt.Sprint(images[i]) != fmt.Sprint(want) {
			t.Errorf("manifest.json has %v, want %v", images[i], want)
		}
	}
}
