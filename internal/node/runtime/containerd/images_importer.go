package containerd

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"syscall"

	"github.com/containerd/errdefs"
)

type sourceKind int

const (
	builtInArchive sourceKind = iota
	userArchive
	listedImage
)

type imageSource struct {
	name string
	// stamp changes when the content does.
	stamp string
	kind  sourceKind
	load  func(context.Context) (imported, error)
}

// importer keeps the images of some sources in containerd, pinned.
type importer struct {
	log         *slog.Logger
	store       imageStore
	recordsFile string
	records     map[string]importRecord
	// reported holds the last complaint about each source, so that it shows once.
	reported map[string]string
	// rejected holds the stamps of bad archives, which are not read again.
	rejected map[string]string
}

func newImporter(log *slog.Logger, s imageStore, recordsFile string) *importer {
	i := &importer{
		log: log, store: s, recordsFile: recordsFile, reported: map[string]string{}, rejected: map[string]string{},
	}
	i.loadRecords()
	return i
}

// sync reports a bad source and goes on. Unless the listing is incomplete, it
// unpins the images of sources that are gone.
func (i *importer) sync(ctx context.Context, sources []imageSource, incomplete error) (done bool) {
	done = true
	present := map[string]bool{}
	for _, source := range sources {
		repeated := present[source.name]
		present[source.name] = true
		if repeated || i.rejected[source.name] == source.stamp {
			continue
		}
		switch err := i.importIfChanged(ctx, source); {
		case err == nil || ctx.Err() != nil:
		case source.kind == listedImage:
			i.report(source.name, fmt.Sprintf("cannot pull %s for now: %v", source.name, err))
			done = false
		case source.kind == builtInArchive || isTemporary(err):
			i.report(source.name, fmt.Sprintf("cannot import %s for now: %v", source.name, err))
			done = false
		default:
			i.rejected[source.name] = source.stamp
			i.report(source.name, fmt.Sprintf("cannot import %s: %v. It is tried again when it changes; "+
				"it must be a whole archive from `docker save` or `ctr images export`", source.name, err))
		}
	}
	if incomplete != nil {
		i.report("", incomplete.Error())
		return false
	}
	err := i.updateRecords(ctx, func() {
		maps.DeleteFunc(i.records, func(name string, _ importRecord) bool { return !present[name] })
	})
	return done && err == nil
}

func (i *importer) importIfChanged(ctx context.Context, source imageSource) error {
	if known := i.records[source.name]; known.Stamp == source.stamp && i.store.holds(ctx, known.Images) {
		return nil
	}
	loaded, err := source.load(ctx)
	if err != nil {
		return err
	}
	delete(i.reported, source.name)
	switch source.kind {
	case userArchive:
		i.log.Info(fmt.Sprintf("imported %s: %s", source.name, strings.Join(slices.Sorted(maps.Keys(loaded)), ", ")))
	case listedImage:
		i.log.Info("pulled " + source.name)
	}
	return i.updateRecords(ctx, func() { i.records[source.name] = importRecord{Stamp: source.stamp, Images: loaded} })
}

func (i *importer) report(name, problem string) {
	if i.reported[name] != problem {
		i.reported[name] = problem
		i.log.Warn(problem)
	}
}

// isTemporary matches a full disk by its text, since the error has come through gRPC.
func isTemporary(err error) bool {
	return errdefs.IsUnavailable(err) || strings.Contains(err.Error(), syscall.ENOSPC.Error())
}
