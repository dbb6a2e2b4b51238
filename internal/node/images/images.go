// Package images imports the built-in images, and the archives that users put
// in the images directory, into containerd.
package images

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	containerd "github.com/containerd/containerd/v2/client"
	"github.com/containerd/errdefs"

	"knarr/internal/dirwatch"
	"knarr/internal/host"
	"knarr/internal/payload"
	"knarr/internal/retry"
	"knarr/pkg/daemons/config"
)

const retryDelay = time.Minute

type source struct {
	name string
	// stamp changes when the content does.
	stamp   string
	builtIn bool
	open    func() (io.ReadCloser, error)
}

type importer struct {
	log         *slog.Logger
	store       store
	dir         string
	recordsFile string
	records     map[string]record
	// reported holds the last complaint about each file, so that it shows once.
	reported map[string]string
	// rejected holds the stamps of bad archives, which are not read again.
	rejected map[string]string
}

// Run imports what is new, calls ready, and then imports archives as they
// appear, until ctx ends. A bad archive is reported and stops nothing.
func Run(ctx context.Context, log *slog.Logger, node *config.Node, ready func()) error {
	client, err := connect(ctx, log, node.Containerd.Address)
	if err != nil {
		return err
	}
	defer client.Close()
	builtIn, err := builtInSources()
	if err != nil {
		return retry.Permanent(err)
	}
	i := &importer{
		log: log, store: store{client}, dir: node.Images, reported: map[string]string{}, rejected: map[string]string{},
		// Kept with the image store, so that wiping one forgets the other.
		recordsFile: filepath.Join(node.Containerd.Root, "knarr-imports.json"),
	}
	i.loadRecords()
	for _, source := range builtIn {
		if err := i.importIfChanged(ctx, source); err != nil {
			return fmt.Errorf("import %s: %w", source.name, err)
		}
	}
	return dirwatch.Run(ctx, node.Images, retryDelay, func() bool {
		defer ready()
		return i.scan(ctx, builtIn)
	})
}

func connect(ctx context.Context, log *slog.Logger, address string) (*containerd.Client, error) {
	// gRPC would back off for a second after a refused connection.
	if err := retry.Until(ctx, log, "containerd", func() error { return host.SocketAnswers(address) }); err != nil {
		return nil, err
	}
	return containerd.New(address, containerd.WithDefaultNamespace("k8s.io"))
}

func builtInSources() ([]source, error) {
	archives, err := payload.Images()
	var sources []source
	for _, archive := range archives {
		sources = append(sources, source{name: "built-in " + archive.Name, stamp: archive.Digest, builtIn: true, open: archive.Open})
	}
	return sources, err
}

func (i *importer) scan(ctx context.Context, builtIn []source) (done bool) {
	found, err := i.directorySources()
	if err != nil {
		i.report(i.dir, err.Error())
		return false
	}
	sources := slices.Concat(builtIn, found)
	done = true
	for _, source := range sources {
		if i.rejected[source.name] == source.stamp {
			continue
		}
		switch err := i.importIfChanged(ctx, source); {
		case err == nil || ctx.Err() != nil:
		case errdefs.IsUnavailable(err) || strings.Contains(err.Error(), syscall.ENOSPC.Error()):
			i.report(source.name, fmt.Sprintf("cannot import %s for now: %v", source.name, err))
			done = false
		default:
			i.rejected[source.name] = source.stamp
			i.report(source.name, fmt.Sprintf("cannot import %s: %v. It is tried again when it changes; "+
				"it must be a whole archive from `docker save` or `ctr images export`", source.name, err))
		}
	}
	err = i.updateRecords(ctx, func() {
		maps.DeleteFunc(i.records, func(name string, _ record) bool {
			return !slices.ContainsFunc(sources, func(s source) bool { return s.name == name })
		})
	})
	return done && err == nil
}

func (i *importer) directorySources() ([]source, error) {
	entries, err := os.ReadDir(i.dir)
	var sources []source
	for _, entry := range entries {
		path := filepath.Join(i.dir, entry.Name())
		info, err := os.Stat(path)
		switch {
		case strings.HasPrefix(entry.Name(), "."):
		case err != nil:
			i.report(path, err.Error())
		case !info.Mode().IsRegular() || !isArchive(entry.Name()):
			i.report(path, fmt.Sprintf("ignoring %s: an archive is a file that ends in %s", path, strings.Join(archiveSuffixes(), ", ")))
		default:
			sources = append(sources, source{
				name: path, stamp: fmt.Sprint(info.Size(), "/", info.ModTime().UnixNano()),
				open: func() (io.ReadCloser, error) { return openArchive(path) },
			})
		}
	}
	return sources, err
}

func (i *importer) importIfChanged(ctx context.Context, source source) error {
	if known := i.records[source.name]; known.Stamp == source.stamp && i.store.holds(ctx, known.Images) {
		return nil
	}
	loaded, err := i.store.load(ctx, source.open)
	if err != nil {
		return err
	}
	delete(i.reported, source.name)
	if !source.builtIn {
		i.log.Info(fmt.Sprintf("imported %s: %s", source.name, strings.Join(slices.Sorted(maps.Keys(loaded)), ", ")))
	}
	return i.updateRecords(ctx, func() { i.records[source.name] = record{Stamp: source.stamp, Images: loaded} })
}

func (i *importer) report(name, problem string) {
	if i.reported[name] != problem {
		i.reported[name] = problem
		i.log.Warn(problem)
	}
}
