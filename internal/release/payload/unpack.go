package payload

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/klauspost/compress/zstd"

	"knarr/internal/base/atomicfile"
	"knarr/internal/host/datadir"
	"knarr/internal/release"
)

const (
	programMode fs.FileMode = 0o755
	// Links are relative, so that they survive a move of the data directory.
	cniLinkPrefix = "../current/bin/"
)

// Unpack puts the bundled programs in dataDir/data, repairs any that are
// damaged, and removes those of other versions. It returns their directory by a
// path that upgrades keep, because running shims look for runc there. The
// caller holds the data directory's lock.
func Unpack(dataDir string) (binDir string, err error) {
	return bundle{embedded}.unpack(dataDir)
}

// UnpackSupervisor returns the path of the program that a server or an agent turns into.
func UnpackSupervisor(dataDir string) (string, error) {
	b := bundle{embedded}
	content, err := b.manifest()
	if err != nil {
		return "", err
	}
	path := filepath.Join(dataDir, "data", content.Supervisor.Name)
	if entries, _ := os.ReadDir(path); len(entries) > 0 {
		return "", fmt.Errorf("%s is a directory with files in it, and knarr needs that name: move it away", path)
	}
	if err := b.ensure(path, content.Supervisor); err != nil {
		return "", fmt.Errorf("unpack the bundled programs: %w", err)
	}
	return path, nil
}

func (b bundle) unpack(dataDir string) (string, error) {
	content, err := b.manifest()
	if err != nil {
		return "", err
	}
	root := filepath.Join(dataDir, "data")
	if err := b.install(root, content.Programs); err != nil {
		return "", fmt.Errorf("unpack the bundled programs: %w", err)
	}
	return filepath.Join(root, "current", "bin"), nil
}

// install moves the link "current" only once all that it leads to is in place.
func (b bundle) install(root string, programs []release.Program) error {
	hash := hashOf(programs)
	bin := filepath.Join(root, hash, "bin")
	// What an interrupted run left may be what fills the disk, so it goes first.
	if err := errors.Join(removeMatching(root, isOwnTemporary), removeMatching(bin, atomicfile.IsTemporary)); err != nil {
		return err
	}
	for _, program := range programs {
		if err := b.ensure(filepath.Join(bin, program.Name), program); err != nil {
			return err
		}
	}
	current := filepath.Join(root, "current")
	if entries, _ := os.ReadDir(current); len(entries) > 0 && !datadir.IsWorkingData(current) {
		return fmt.Errorf("%s holds what knarr has not made, and knarr needs that name: move it away", current)
	}
	if err := removeDirectory(current); err != nil {
		return err
	}
	if err := atomicfile.Symlink(hash, current); err != nil {
		return err
	}
	if err := linkCNI(filepath.Join(root, "cni"), programs); err != nil {
		return err
	}
	return removeMatching(root, func(path string) bool {
		name := filepath.Base(path)
		return name != hash && datadir.IsHash(name) && datadir.IsWorkingData(path)
	})
}

func hashOf(programs []release.Program) string {
	var list []byte
	for _, program := range programs {
		list = fmt.Appendf(list, "%s  %s\n", program.SHA256, program.Name)
	}
	return fmt.Sprintf("%x", sha256.Sum256(list))
}

func (b bundle) ensure(path string, program release.Program) error {
	if intact(path, program) {
		return nil
	}
	if err := removeDirectory(path); err != nil {
		return err
	}
	var options []zstd.DOption
	if program.Base != "" {
		base, err := os.ReadFile(filepath.Join(filepath.Dir(path), program.Base))
		if err != nil {
			return err
		}
		options = append(options, zstd.WithDecoderDictRaw(0, base))
	}
	content, err := b.decompress(program.File(), options...)
	if err != nil {
		return err
	}
	defer content.Close()
	return atomicfile.WriteFrom(path, content, programMode)
}

func intact(path string, program release.Program) bool {
	if info, err := os.Lstat(path); err != nil || info.Mode() != programMode {
		return false
	}
	sum, err := release.Sum(path)
	return err == nil && sum == program.SHA256
}

// linkCNI shares dir with the user, whose plugins stay even under our names.
func linkCNI(dir string, programs []release.Program) error {
	for _, program := range programs {
		path := filepath.Join(dir, program.Name)
		if !program.CNI || atomicfile.Resolves(path) {
			continue
		}
		if err := atomicfile.Symlink(cniLinkPrefix+program.Name, path); err != nil {
			return err
		}
	}
	// Drop the links to plugins that only another version had.
	return removeMatching(dir, func(path string) bool {
		target, err := os.Readlink(path)
		return err == nil && strings.HasPrefix(target, cniLinkPrefix) && !atomicfile.Resolves(path)
	})
}

// isOwnTemporary is for data/ itself, in which the user's programs may leave files too.
func isOwnTemporary(path string) bool {
	name := filepath.Base(path)
	return atomicfile.IsTemporary(path) && (strings.HasPrefix(name, ".supervisor.") || name == ".current.link")
}

// removeDirectory clears the way for a rename, which cannot replace a directory.
// A backup that followed links restores "current" as one.
func removeDirectory(path string) error {
	if info, err := os.Lstat(path); err == nil && info.IsDir() {
		return os.RemoveAll(path)
	}
	return nil
}

func removeMatching(dir string, match func(path string) bool) error {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, entry := range entries {
		if path := filepath.Join(dir, entry.Name()); match(path) {
			err = errors.Join(err, os.RemoveAll(path))
		}
	}
	return err
}
