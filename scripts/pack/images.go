package main

import (
	"cmp"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"

	"knarr/internal/base/oci"
	"knarr/internal/release"
)

// builtin describes an archive of images that all run one program.
type builtin struct {
	program string
	extra   []oci.File
	images  []oci.Image
}

func builtins() []builtin {
	return []builtin{{
		program: "pause",
		images: []oci.Image{
			{Name: "localhost/knarr/pause:builtin", Entrypoint: []string{"/pause"}, User: "65535:65535"},
		},
	}, {
		program: "addons",
		extra: []oci.File{
			{Path: "coredns", Link: "addons"},
			{Path: "helm", Link: "addons"},
			{Path: "netprobe", Link: "addons"},
			{Path: "compose", Link: "addons"},
			{Path: "tmp", Mode: fs.ModeDir | fs.ModeSticky | 0o777},
			publicRoots(),
		},
		images: []oci.Image{
			{Name: "localhost/knarr/coredns:builtin", Entrypoint: []string{"/coredns"}, User: "65532:65532"},
			// helm-controller mounts the job's writable directories and registry login below this home.
			{
				Name: "localhost/knarr/helm:builtin", Entrypoint: []string{"/helm"}, User: "1000:1000",
				Env: []string{"HOME=/home/klipper-helm"},
			},
			{Name: "localhost/knarr/netprobe:builtin", Entrypoint: []string{"/netprobe"}, User: "65532:65532"},
			{Name: "localhost/knarr/compose:builtin", Entrypoint: []string{"/compose"}, User: "65532:65532"},
		},
	}}
}

func (b builtin) write(w io.Writer, code []byte) error {
	files := append([]oci.File{{Path: b.program, Mode: 0o755, Content: code}}, b.extra...)
	return oci.WriteWith(w, compress, cmp.Or(os.Getenv("GOARCH"), runtime.GOARCH), files, b.images...)
}

func packImages(out *output) ([]release.Image, error) {
	var images []release.Image
	for _, source := range builtins() {
		code, err := readStatic(filepath.Join(out.programDir, source.program))
		if err != nil {
			return nil, err
		}
		image := release.Image{Name: source.program}
		if err := out.update(image.File(), code, source.write); err != nil {
			return nil, err
		}
		archive, err := os.ReadFile(filepath.Join(payloadDir, image.File()))
		if err != nil {
			return nil, err
		}
		image.SHA256 = hash(archive)
		images = append(images, image)
	}
	return images, nil
}
