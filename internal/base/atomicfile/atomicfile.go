// Package atomicfile replaces files so that a crash leaves the old content or
// the new, never a part of either.
package atomicfile

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// Write gives path this content and mode, creating missing parents with mode
// 0755. A file that already matches is left alone, which spares flash storage.
func Write(path string, content []byte, mode fs.FileMode) error {
	if info, err := os.Stat(path); err == nil && info.Mode() == mode && info.Size() == int64(len(content)) {
		if old, err := os.ReadFile(path); err == nil && bytes.Equal(old, content) {
			return nil
		}
	}
	return WriteFrom(path, bytes.NewReader(content), mode)
}

// WriteFrom is Write for a stream; it always writes.
func WriteFrom(path string, content io.Reader, mode fs.FileMode) error {
	if err := replace(path, content, mode); err != nil {
		return fmt.Errorf("write %s: %w", path, err)
	}
	return nil
}

// Symlink makes path a link to target, replacing any file or link there.
func Symlink(target, path string) error {
	if old, err := os.Readlink(path); err == nil && old == target {
		return nil
	}
	if err := cmp.Or(checkReplaceable(path), os.MkdirAll(filepath.Dir(path), 0o755)); err != nil {
		return err
	}
	temp := filepath.Join(filepath.Dir(path), "."+filepath.Base(path)+".link")
	if err := Remove(temp); err != nil {
		return err
	}
	if err := os.Symlink(target, temp); err != nil {
		return err
	}
	return rename(temp, path)
}

func replace(path string, content io.Reader, mode fs.FileMode) error {
	dir := filepath.Dir(path)
	if err := cmp.Or(checkReplaceable(path), os.MkdirAll(dir, 0o755)); err != nil {
		return err
	}
	// Directory watchers ignore names with a leading dot.
	temp, err := os.CreateTemp(dir, "."+filepath.Base(path)+".*.tmp")
	if err != nil {
		return err
	}
	_, err = io.Copy(temp, content)
	if err := errors.Join(err, temp.Chmod(mode), temp.Sync(), temp.Close()); err != nil {
		return errors.Join(err, os.Remove(temp.Name()))
	}
	return rename(temp.Name(), path)
}

// checkReplaceable refuses what a rename would replace although knarr never makes it, such as /dev/null.
func checkReplaceable(path string) error {
	if info, err := os.Lstat(path); err == nil && info.Mode().Type()&^(fs.ModeDir|fs.ModeSymlink) != 0 {
		return CheckPlain(path)
	}
	return nil
}

func rename(temp, path string) error {
	if err := os.Rename(temp, path); err != nil {
		return errors.Join(err, os.Remove(temp))
	}
	return syncParent(path)
}

// Move renames a file or directory durably, creating missing parents with mode 0700.
func Move(from, to string) error {
	if err := os.MkdirAll(filepath.Dir(to), 0o700); err != nil {
		return err
	}
	if err := os.Rename(from, to); err != nil {
		return err
	}
	return errors.Join(syncParent(to), syncParent(filepath.Dir(to)), syncParent(from))
}

// Exists reports whether anything is at path. A file that cannot be examined
// counts as present, so that callers do not overwrite it.
func Exists(path string) bool {
	_, err := os.Lstat(path)
	return !errors.Is(err, fs.ErrNotExist)
}

// Resolves reports whether path leads to something that can be examined, following links.
func Resolves(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// RealPath spells a path without links, as the kernel does in the lists of mounts and processes.
// A path that leads nowhere stays as it is.
func RealPath(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	return path
}

// IsLink reports whether path is a symbolic link, wherever that leads.
func IsLink(path string) bool {
	_, err := os.Readlink(path)
	return err == nil
}

// Remove deletes a file, a link or an empty directory, if it is there.
func Remove(path string) error {
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func syncParent(path string) error { return SyncDir(filepath.Dir(path)) }

// SyncDir makes a directory's entries and mode durable.
func SyncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
