package volumes

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"knarr/internal/base/atomicfile"
	"knarr/internal/protocol/volume"
	"knarr/pkg/daemons/config"
)

// A volume's own directory is open to any user that a pod runs as, so the
// directory above it has to keep the host's users out.

// ProtectAll puts the volumes that a node has out of the host's users' reach.
// The default root keeps its volumes when another is chosen.
func ProtectAll(log *slog.Logger, node *config.Node) {
	roots := append(volume.RootsIn(node.AgentDir()).All(), node.LocalStoragePath, filepath.Join(node.DataDir, "storage"))
	slices.Sort(roots)
	for _, root := range slices.Compact(roots) {
		if err := protect(root); err != nil {
			log.Error("local volumes: " + err.Error())
		}
	}
}

// protect does not touch a root that has no volumes.
func protect(root string) error {
	if len(volume.Directories(root)) == 0 {
		return nil
	}
	_, err := privateParent(root)
	return err
}

// privateParent returns the directory for volumes. That is the root, unless others
// use the root too and closing it would lock them out. With an error, it still returns
// a directory that is safe for new volumes, if there is one.
func privateParent(root string) (string, error) {
	info, err := os.Stat(root)
	if err != nil {
		return "", err
	}
	if !info.IsDir() {
		return "", fmt.Errorf("%s is not a directory: choose another nodePath or --default-local-storage-path", root)
	}
	private := filepath.Join(root, volume.PrivateDir)
	_, noPrivateDir := os.Lstat(private)
	if noPrivateDir != nil && isOurs(root, info) && (isClosed(info) || holdsOnlyVolumes(root, info)) {
		if err := closeDir(root); err != nil {
			return "", err
		}
		return root, nil
	}
	if err := os.Mkdir(private, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return "", err
	}
	if info, err := os.Lstat(private); err != nil || !info.IsDir() || !isOurs(private, info) {
		return "", errors.Join(err, fmt.Errorf("%s is not a directory of root's, so it cannot keep volumes private: "+
			"move it away", private))
	}
	if err := closeDir(private); err != nil {
		return "", err
	}
	return private, moveVolumes(root, private)
}

func isClosed(info fs.FileInfo) bool { return info.Mode().Perm()&0o077 == 0 }

func owner(info fs.FileInfo) int { return int(info.Sys().(*syscall.Stat_t).Uid) }

// isOurs allows for a network file system that gives root's files to another user.
func isOurs(dir string, info fs.FileInfo) bool {
	if owner(info) == os.Geteuid() {
		return true
	}
	probe, err := os.MkdirTemp(dir, ".knarr-probe-")
	if err != nil {
		return false
	}
	defer os.Remove(probe)
	made, err := os.Lstat(probe)
	return err == nil && owner(made) == owner(info)
}

// holdsOnlyVolumes takes the sticky bit to mean a directory for everyone, such as /tmp.
func holdsOnlyVolumes(root string, info fs.FileInfo) bool {
	entries, err := os.ReadDir(root)
	return err == nil && info.Mode()&fs.ModeSticky == 0 && !slices.ContainsFunc(entries, func(entry fs.DirEntry) bool {
		return !volume.IsDirectoryName(entry.Name()) && entry.Name() != "lost+found"
	})
}

// closeDir checks the result, since some file systems accept a mode and ignore it.
func closeDir(dir string) error {
	info, err := os.Stat(dir)
	if err != nil || isClosed(info) {
		return err
	}
	err = os.Chmod(dir, info.Mode()&^0o077)
	if info, statErr := os.Stat(dir); statErr != nil || !isClosed(info) {
		return errors.Join(fmt.Errorf("%s cannot be closed to the host's users: "+
			"use a file system that keeps modes, or mount it with umask=077", dir), err)
	}
	return atomicfile.SyncDir(dir)
}

// moveVolumes leaves a link at each old path, which a PersistentVolume names for
// good. Running pods keep their mounts. A second call finishes an interrupted one.
func moveVolumes(root, private string) error {
	var errs []error
	for _, path := range volume.Directories(root) {
		name := filepath.Base(path)
		open := filepath.Join(root, name)
		if info, err := os.Lstat(path); err != nil || !info.IsDir() {
			continue
		}
		if path == open {
			if err := os.Rename(open, filepath.Join(private, name)); err != nil {
				errs = append(errs, fmt.Errorf("%s stays open to the host's users (%w): "+
					"unmount what is mounted on it, or run chmod 700 %s", open, err, root))
				continue
			}
		}
		if err := link(root, name); err != nil {
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

// link makes a volume in the private directory appear in the root.
func link(root, name string) error {
	err := os.Symlink(filepath.Join(volume.PrivateDir, name), filepath.Join(root, name))
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	return errors.Join(err, atomicfile.SyncDir(filepath.Join(root, volume.PrivateDir)), atomicfile.SyncDir(root))
}
