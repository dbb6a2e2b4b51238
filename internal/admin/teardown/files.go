package teardown

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"

	"knarr/internal/base/atomicfile"
)

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func isBelow(path, dir string) bool { return strings.HasPrefix(path, dir+"/") }

// entry spells a path with no link in it but its last name.
func entry(path string) string {
	return filepath.Join(atomicfile.RealPath(filepath.Dir(path)), filepath.Base(path))
}

// spare keeps both a link and what it leads to.
func (t *Teardown) spare(path, why string) {
	if t.spared == nil {
		t.spared = map[string]string{}
	}
	t.spared[entry(path)], t.spared[atomicfile.RealPath(path)] = why, why
}

// remove deletes a file or a tree, but follows no link, enters no mount and leaves what is spared.
func (t *Teardown) remove(path string) {
	if !exists(path) {
		return
	}
	path = entry(path)
	mounts, err := mountinfo.GetMounts(mountinfo.PrefixFilter(path))
	if err != nil {
		t.errs = append(t.errs, err)
		return
	}
	var spared []string
	for _, m := range mounts {
		if !t.unmounted[m.Mountpoint] {
			spared = append(spared, m.Mountpoint)
			t.keep(m.Mountpoint, "it is a mount point")
		}
	}
	for _, other := range slices.Sorted(maps.Keys(t.spared)) {
		if other == path || isBelow(other, path) {
			spared = append(spared, other)
			t.keep(other, t.spared[other])
		}
	}
	if !slices.Contains(spared, path) {
		t.step("remove", path, func() error { return removeExcept(path, spared) })
	}
}

func removeExcept(path string, spared []string) error {
	paths, err := except(path, spared)
	for _, path := range paths {
		err = errors.Join(err, os.RemoveAll(path))
	}
	return err
}

// except lists what to remove so that path goes, but the spared paths in it stay.
func except(path string, spared []string) ([]string, error) {
	if slices.Contains(spared, path) {
		return nil, nil
	}
	if !slices.ContainsFunc(spared, func(other string) bool { return isBelow(other, path) }) {
		return []string{path}, nil
	}
	var paths []string
	entries, err := os.ReadDir(path)
	for _, child := range entries {
		below, childErr := except(filepath.Join(path, child.Name()), spared)
		paths, err = append(paths, below...), errors.Join(err, childErr)
	}
	return paths, err
}

// removeIfEmpty is for directories that others may have put files in.
func (t *Teardown) removeIfEmpty(dir string) {
	info, err := os.Lstat(dir)
	if errors.Is(err, fs.ErrNotExist) || err == nil && !info.IsDir() || slices.Contains(t.Found, dir) {
		return
	}
	mounted, _ := mountinfo.Mounted(dir)
	if entries, _ := os.ReadDir(dir); t.DryRun && !mounted {
		t.step("remove", dir+", if it is empty by then", nil)
	} else if len(entries) == 0 && !mounted {
		t.step("remove", dir, func() error { return os.Remove(dir) })
	}
}
