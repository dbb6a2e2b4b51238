package source

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"knarr/internal/protocol/datamarker"
)

// A candidate is a file that is an Addon, before it has been read.
type candidate struct {
	name, path        string
	atRoot            bool
	skipped, disabled bool
	isCompose         bool
	// manifestsDir is absolute, and set only for a Compose file.
	manifestsDir string
}

// An observer hears of each directory and link before it is read, so that a
// watch set then misses nothing.
type observer interface {
	directory(path string)
	link(path string)
}

type unobserved struct{}

func (unobserved) directory(string) {}
func (unobserved) link(string)      {}

type walker struct {
	root       string
	disables   []string
	observer   observer
	found      []candidate
	skips      map[string]bool
	unreadable map[string]error
	entries    int
}

// walk finds the Addons below root and opens only the files that are named like Compose files.
func walk(root string, disables []string, o observer) ([]candidate, map[string]error) {
	w := walker{root: root, disables: disables, observer: o, skips: map[string]bool{}, unreadable: map[string]error{}}
	w.enter(root, "", nil)
	if w.full() {
		w.unreadable[root] = fmt.Errorf("%s holds more than the limit of %d manifests or %d entries",
			root, maxFiles, maxEntries)
		w.found = w.found[:min(len(w.found), maxFiles)]
	}
	for i := range w.found {
		c := &w.found[i]
		// Every kustomization or Compose file has the same name, so its marker is local.
		if base := filepath.Base(c.path); !isKustomization(base) && !c.isCompose {
			c.skipped = w.skips[base]
		}
		c.skipped = c.skipped && !c.disabled
	}
	return w.found, w.unreadable
}

func (w *walker) full() bool { return len(w.found) > maxFiles || w.entries > maxEntries }

// enter takes the resolved paths of the directories that led to dir.
func (w *walker) enter(dir, relative string, above []string) {
	w.observer.directory(dir)
	resolved, err := Resolve(dir)
	if err != nil {
		w.unreadable[dir] = err
		return
	}
	if slices.ContainsFunc(above, func(path string) bool { return within(resolved, path) }) {
		return // A loop hides nothing.
	}
	if len(above) > maxDirectoryDepth {
		w.unreadable[dir] = fmt.Errorf("%s is deeper than the limit of %d directories", dir, maxDirectoryDepth)
		return
	}
	entries, err := list(dir)
	if err != nil {
		w.unreadable[dir] = err
		return
	}
	w.entries += len(entries)
	skips := map[string]bool{}
	for _, entry := range entries {
		if name, ok := strings.CutSuffix(entry.Name(), skipSuffix); ok {
			skips[name], w.skips[name] = true, true
		}
	}
	if name := kustomizationAmong(entries); name != "" && relative != "" {
		w.add(filepath.Join(relative, name), skips[name])
		return
	}
	project := composeFileAmong(dir, entries)
	if project != "" {
		w.addCompose(filepath.Join(relative, project), skips[project])
	}
	isMarker := func(entry fs.DirEntry) bool { return entry.Name() == datamarker.Name }
	if relative != "" && (project != "" || slices.ContainsFunc(entries, isMarker)) {
		return
	}
	above = append(above, resolved)
	for _, entry := range entries {
		name := entry.Name()
		if w.full() {
			return
		}
		if isIgnored(name) || strings.HasSuffix(name, skipSuffix) {
			continue
		}
		path := filepath.Join(dir, name)
		switch isDir, err := w.leadsToDirectory(path, entry); {
		case err != nil:
			w.unreadable[path] = err
		case isDir:
			w.enter(path, filepath.Join(relative, name), above)
		case project != "" && belongsToComposeFile(path):
		case isManifest(name) || isKustomization(name):
			w.add(filepath.Join(relative, name), skips[name])
		}
	}
}

func (w *walker) leadsToDirectory(path string, entry fs.DirEntry) (bool, error) {
	if entry.Type()&fs.ModeSymlink == 0 {
		return entry.IsDir(), nil
	}
	w.observer.link(path)
	info, err := os.Stat(path)
	if err != nil {
		return false, fmt.Errorf("%s is a link that leads nowhere: %w", path, withoutPath(err))
	}
	return info.IsDir(), nil
}

func (w *walker) add(relative string, skipped bool) {
	w.found = append(w.found, candidate{
		name:     Name(relative),
		path:     filepath.Join(w.root, relative),
		atRoot:   filepath.Dir(relative) == ".",
		skipped:  skipped,
		disabled: Disabled(relative, w.disables),
	})
}

func (w *walker) addCompose(relative string, skipped bool) {
	w.add(relative, skipped)
	added := &w.found[len(w.found)-1]
	// The root has been resolved already, so this cannot fail.
	added.manifestsDir, _ = filepath.Abs(w.root)
	added.isCompose = true
}

func kustomizationAmong(entries []fs.DirEntry) string {
	for _, entry := range entries {
		if isKustomization(entry.Name()) && !entry.IsDir() {
			return entry.Name()
		}
	}
	return ""
}

// list is os.ReadDir with a bound.
func list(dir string) ([]fs.DirEntry, error) {
	file, err := os.OpenFile(dir, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	entries, err := file.ReadDir(maxEntries + 1)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	slices.SortFunc(entries, func(a, b fs.DirEntry) int { return strings.Compare(a.Name(), b.Name()) })
	return entries, nil
}

// Resolve returns an absolute path without links.
func Resolve(path string) (string, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(path)
}

func within(dir, path string) bool {
	return path == dir || strings.HasPrefix(path, strings.TrimSuffix(dir, "/")+"/")
}

func withoutPath(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}
