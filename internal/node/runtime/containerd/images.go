package containerd

import (
	"context"
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"
	"time"

	containerd "github.com/containerd/containerd/v2/client"
	"github.com/containerd/errdefs"
	"github.com/containerd/errdefs/pkg/errgrpc"
	"golang.org/x/sync/errgroup"

	"knarr/internal/base/retry"
	"knarr/internal/base/wakeup"
	"knarr/internal/host"
	"knarr/internal/release/payload"
	"knarr/pkg/daemons/config"
)

const importRetryDelay = time.Minute

// ImportImages imports what is new, calls ready, and then follows the directory until ctx
// ends. Pulls run apart, so that a slow registry delays nothing else.
func ImportImages(ctx context.Context, log *slog.Logger, node *config.Node, ready func()) error {
	client, err := connect(ctx, log, node.AgentConfig.RuntimeSocket)
	if err != nil {
		return err
	}
	defer client.Close()
	s := imageStore{client, node.AgentConfig.Snapshotter}
	builtIn, err := builtInSources(s)
	if err != nil {
		return retry.Permanent(err)
	}
	// The records are kept with the image store, so that wiping one forgets the other.
	archives := newImporter(log, s, filepath.Join(node.Containerd.Root, "knarr-imports.json"))
	lists := newImporter(log, s, filepath.Join(node.Containerd.Root, "knarr-pulls.json"))
	for _, source := range builtIn {
		if err := archives.importIfChanged(ctx, source); err != nil {
			return fmt.Errorf("import %s: %w", source.name, err)
		}
	}

	running, ctx := errgroup.WithContext(ctx)
	archivesDue, listsDue := wakeup.New(), wakeup.New()
	running.Go(func() error { return s.watchRemovals(ctx, archivesDue, listsDue) })
	running.Go(func() error {
		wakeup.WatchDir(ctx, node.Images, archivesDue, importRetryDelay, func() bool {
			defer ready()
			found, err := archives.archivesIn(node.Images)
			return archives.sync(ctx, slices.Concat(builtIn, found), err)
		})
		return nil
	})
	running.Go(func() error {
		wakeup.WatchDir(ctx, node.Images, listsDue, importRetryDelay, func() bool {
			found, err := lists.listedIn(node.Images)
			return lists.sync(ctx, found, err)
		})
		return nil
	})
	return running.Wait()
}

// Answers reports whether the socket offers containerd's own API, which ImportImages needs.
func Answers(ctx context.Context, socket string) bool {
	client, err := containerd.New(socket)
	if err != nil {
		return false
	}
	defer client.Close()
	_, err = client.Version(ctx)
	return !errdefs.IsNotImplemented(errgrpc.ToNative(err))
}

func connect(ctx context.Context, log *slog.Logger, address string) (*containerd.Client, error) {
	// gRPC would back off for a second after a refused connection.
	if err := retry.Until(ctx, log, "containerd", func() error { return host.SocketAnswers(address) }); err != nil {
		return nil, err
	}
	return containerd.New(address, containerd.WithDefaultNamespace("k8s.io"))
}

func builtInSources(s imageStore) ([]imageSource, error) {
	archives, err := payload.Images()
	var sources []imageSource
	for _, archive := range archives {
		sources = append(sources, imageSource{
			name: "built-in " + archive.Name, stamp: archive.Digest, kind: builtInArchive,
			load: func(ctx context.Context) (imported, error) { return s.load(ctx, archive.Open) },
		})
	}
	return sources, err
}
