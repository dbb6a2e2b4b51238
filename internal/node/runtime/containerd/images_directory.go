package containerd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"knarr/internal/base/oci"
)

func isList(name string) bool { return strings.EqualFold(filepath.Ext(name), ".txt") }

func stampOf(info fs.FileInfo) string { return fmt.Sprint(info.Size(), "/", info.ModTime().UnixNano()) }

func (i *importer) archivesIn(dir string) ([]imageSource, error) {
	entries, err := os.ReadDir(dir)
	var sources []imageSource
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		info, err := os.Stat(path)
		switch {
		case strings.HasPrefix(entry.Name(), "."), isList(path):
		case err != nil:
			i.report(path, err.Error())
		case !info.Mode().IsRegular() || !isArchive(entry.Name()):
			i.report(path, fmt.Sprintf("ignoring %s: a list ends in .txt, and an archive in %s",
				path, strings.Join(archiveSuffixes(), ", ")))
		default:
			open := func() (io.ReadCloser, error) { return openArchive(path) }
			sources = append(sources, imageSource{
				name: path, stamp: stampOf(info), kind: userArchive,
				load: func(ctx context.Context) (imported, error) { return i.store.load(ctx, open) },
			})
		}
	}
	return sources, err
}

// listedIn makes each image a source, so that one failure holds up no other.
func (i *importer) listedIn(dir string) ([]imageSource, error) {
	entries, problems := os.ReadDir(dir)
	var sources []imageSource
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		if !isList(path) || strings.HasPrefix(entry.Name(), ".") {
			continue
		}
		info, err := os.Stat(path)
		var names []string
		if err == nil {
			names, err = oci.ReadList(path)
		}
		problems = errors.Join(problems, err)
		for _, name := range names {
			sources = append(sources, imageSource{
				name: name, stamp: stampOf(info), kind: listedImage,
				load: func(ctx context.Context) (imported, error) { return i.store.pull(ctx, name) },
			})
		}
	}
	return sources, problems
}
