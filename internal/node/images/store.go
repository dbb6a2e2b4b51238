package images

import (
	"context"
	"errors"
	"fmt"
	"io"

	containerd "github.com/containerd/containerd/v2/client"
	"github.com/containerd/containerd/v2/core/images"
	"github.com/containerd/errdefs"
	"github.com/containerd/platforms"
)

// pinnedLabel is the CRI plugin's. The kubelet never collects a pinned image.
const pinnedLabel = "io.cri-containerd.pinned"

// imported maps image names to the digests that an archive gave them.
type imported map[string]string

// store puts archives into containerd.
type store struct{ client *containerd.Client }

func (s store) load(ctx context.Context, open func() (io.ReadCloser, error)) (imported, error) {
	archive, err := open()
	if err != nil {
		return nil, err
	}
	defer archive.Close()
	ctx, release, err := s.client.WithLease(ctx)
	if err != nil {
		return nil, err
	}
	// An unreleased lease expires by itself.
	defer func() { _ = release(context.WithoutCancel(ctx)) }()

	loaded, err := s.client.Import(ctx, archive, containerd.WithImportPlatform(platforms.Default()), containerd.WithSkipMissing(),
		containerd.WithImageLabels(map[string]string{pinnedLabel: "pinned"}))
	if err != nil {
		return nil, err
	}
	if len(loaded) == 0 {
		return nil, errors.New("it holds no image with a name: save the image by its tag, not its ID")
	}
	result := imported{}
	for _, image := range loaded {
		if err := containerd.NewImage(s.client, image).Unpack(ctx, ""); err != nil {
			return nil, fmt.Errorf("unpack %s for %s: %w", image.Name, platforms.DefaultString(), err)
		}
		result[image.Name] = image.Target.Digest.String()
	}
	return result, nil
}

// holds reports whether containerd still has every one of the images pinned.
// Their digests may differ, where a later archive or pull replaced them.
func (s store) holds(ctx context.Context, wanted imported) bool {
	for name := range wanted {
		image, err := s.client.ImageService().Get(ctx, name)
		if err != nil || image.Labels[pinnedLabel] == "" {
			return false
		}
	}
	return true
}

// unpin lets the kubelet collect an image that no archive supplies any more.
func (s store) unpin(ctx context.Context, digest string) error {
	// The CRI plugin adds further names, such as the image's ID.
	names, err := s.client.ImageService().List(ctx, "target.digest=="+digest)
	if err != nil {
		return err
	}
	for _, image := range names {
		_, err := s.client.ImageService().Update(ctx, images.Image{Name: image.Name}, "labels."+pinnedLabel)
		if err != nil && !errdefs.IsNotFound(err) {
			return err
		}
	}
	return nil
}
