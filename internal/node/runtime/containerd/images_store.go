package containerd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"

	containerd "github.com/containerd/containerd/v2/client"
	"github.com/containerd/containerd/v2/core/images"
	"github.com/containerd/errdefs"
	"github.com/containerd/platforms"
	"github.com/distribution/reference"
	"google.golang.org/grpc"
	"google.golang.org/grpc/status"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"

	"knarr/internal/base/wakeup"
)

// pinnedLabel is the CRI plugin's. The kubelet never collects a pinned image.
const pinnedLabel = "io.cri-containerd.pinned"

func pinned() map[string]string { return map[string]string{pinnedLabel: "pinned"} }

// imported maps image names to the digests that an archive gave them.
type imported map[string]string

// imageStore puts images into containerd.
type imageStore struct {
	client      *containerd.Client
	snapshotter string
}

func (s imageStore) load(ctx context.Context, open func() (io.ReadCloser, error)) (imported, error) {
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

	loaded, err := s.client.Import(ctx, archive, containerd.WithImportPlatform(platforms.Default()),
		containerd.WithSkipMissing(), containerd.WithImageLabels(pinned()))
	if err != nil {
		return nil, err
	}
	if len(loaded) == 0 {
		return nil, errors.New("it holds no image with a name: save the image by its tag, not its ID")
	}
	result := imported{}
	for _, image := range loaded {
		if err := containerd.NewImage(s.client, image).Unpack(ctx, s.snapshotter); err != nil {
			return nil, fmt.Errorf("unpack %s for %s: %w", image.Name, platforms.DefaultString(), err)
		}
		if err := s.pinByDigest(ctx, image); err != nil {
			return nil, err
		}
		result[image.Name] = image.Target.Digest.String()
	}
	return result, nil
}

// nameByDigest is what the CRI plugin looks up for a pod's NAME@DIGEST or NAME:TAG@DIGEST.
func nameByDigest(name, digest string) string {
	named, err := reference.ParseNormalizedNamed(name)
	if err != nil {
		// No pod can ask for such a name in any form.
		return name
	}
	return named.Name() + "@" + digest
}

func (s imageStore) pinByDigest(ctx context.Context, image images.Image) error {
	image.Name = nameByDigest(image.Name, image.Target.Digest.String())
	image.Labels = pinned()
	_, err := s.client.ImageService().Create(ctx, image)
	if errdefs.IsAlreadyExists(err) {
		_, err = s.client.ImageService().Update(ctx, image, "labels."+pinnedLabel)
	}
	return err
}

// pull goes through the CRI, which has the mirrors and the logins.
func (s imageStore) pull(ctx context.Context, name string) (imported, error) {
	conn, ok := s.client.Conn().(grpc.ClientConnInterface)
	if !ok {
		return nil, errors.New("containerd's client has no gRPC connection")
	}
	_, pullErr := cri.NewImageServiceClient(conn).PullImage(ctx,
		&cri.PullImageRequest{Image: &cri.ImageSpec{Image: name}})
	// Offline, an image that is here already will do.
	image, err := s.client.ImageService().Update(ctx, images.Image{Name: name, Labels: pinned()}, "labels."+pinnedLabel)
	if err != nil && pullErr != nil {
		return nil, errors.New(status.Convert(pullErr).Message())
	}
	if err != nil {
		return nil, err
	}
	return imported{name: image.Target.Digest.String()}, s.pinByDigest(ctx, image)
}

// watchRemovals raises the signals whenever an image is deleted, until ctx ends.
func (s imageStore) watchRemovals(ctx context.Context, signals ...wakeup.Signal) error {
	removals, ended := s.client.Subscribe(ctx, `topic=="/images/delete"`)
	for {
		select {
		case <-removals:
			for _, signal := range signals {
				signal.Raise()
			}
		case err := <-ended:
			return cmp.Or(err, context.Canceled)
		}
	}
}

// holds reports whether containerd still has every one of the images pinned.
// Their digests may differ, where a later archive or pull replaced them.
func (s imageStore) holds(ctx context.Context, wanted imported) bool {
	for tagged, digest := range wanted {
		for _, name := range []string{tagged, nameByDigest(tagged, digest)} {
			image, err := s.client.ImageService().Get(ctx, name)
			if err != nil || image.Labels[pinnedLabel] == "" {
				return false
			}
		}
	}
	return true
}

// unpin lets the kubelet collect an image that no archive or list supplies any more.
func (s imageStore) unpin(ctx context.Context, digest string) error {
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
