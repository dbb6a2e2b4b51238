package snapshot

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"time"

	"knarr/internal/atomicfile"
	"knarr/internal/cluster/datastore"
	"knarr/internal/cluster/vault"
	"knarr/internal/version"
	"knarr/pkg/daemons/config"
)

const partialPrefix = ".partial-"

// Keeper looks after one server's snapshots, on disk and in S3.
type Keeper struct {
	Log     *slog.Logger
	Control *config.Control
	Node    string
}

// Save writes a snapshot, and names it only once it has been read back whole.
func (k Keeper) Save(ctx context.Context, v vault.Vault, name string) (*Archive, error) {
	dir := k.Control.Snapshots.Dir
	state, err := v.Read(ctx)
	if err := errors.Join(err, os.MkdirAll(dir, 0o700)); err != nil {
		return nil, err
	}
	removeAbandoned(dir)
	file, err := os.CreateTemp(dir, partialPrefix)
	if err != nil {
		return nil, err
	}
	defer os.Remove(file.Name())
	created, buffered := time.Now().UTC().Truncate(time.Second), bufio.NewWriter(file)
	err = v.Store.Export(ctx, func(dump datastore.Dump) error {
		header := Header{
			Version: version.Number(), Created: created, Node: k.Node, Datastore: v.Store.Kind, Revision: dump.Revision,
			TokenNumber: state.TokenNumber(), TokenSince: state.TokenSince,
		}
		return writeArchive(buffered, header, state.Token, func(yield func(entry, error) bool) {
			if !yield(entry{kind: vaultKeyEntry, value: v.Key}, nil) {
				return
			}
			for record, err := range dump.Records {
				if !yield(entry{recordEntry, record.TTL, record.Key, record.Value}, err) {
					return
				}
			}
			k.usersFiles(yield)
		})
	})
	if err := errors.Join(err, buffered.Flush(), file.Sync(), file.Close()); err != nil {
		return nil, fmt.Errorf("cannot write a snapshot in %s: %w", dir, err)
	}
	archive, err := Inspect(file.Name())
	if err == nil {
		_, err = archive.Verify(state.Token)
	}
	if err != nil {
		return nil, err
	}
	for second := created.Unix(); atomicfile.Exists(archive.Path); second++ {
		archive.Path = filepath.Join(dir, fmt.Sprintf("%s-%s-%d", name, k.Node, second))
	}
	return archive, atomicfile.Move(file.Name(), archive.Path)
}

// removeAbandoned drops what a process that was killed has left.
func removeAbandoned(dir string) {
	entries, _ := os.ReadDir(dir)
	for _, e := range entries {
		if info, err := e.Info(); err == nil && strings.HasPrefix(e.Name(), partialPrefix) && time.Since(info.ModTime()).Abs() > time.Hour {
			os.Remove(filepath.Join(dir, e.Name()))
		}
	}
}

// usersFiles yields the manifests and static files. One that cannot be read is
// no reason to have no snapshot.
func (k Keeper) usersFiles(yield func(entry, error) bool) {
	root, wanted := os.DirFS(k.Control.ServerDir()), true
	for _, dir := range usersDirs() {
		// The function returns no error of its own.
		_ = fs.WalkDir(root, dir, func(path string, d fs.DirEntry, err error) error {
			var e entry
			switch {
			case !wanted:
				return fs.SkipAll
			case errors.Is(err, fs.ErrNotExist):
			case err == nil && d.IsDir() && d.Name() == ".git":
				return fs.SkipDir
			case err == nil && d.IsDir():
			default:
				if e, err = readFile(root, path); err != nil {
					k.Log.Warn(fmt.Sprintf("the snapshot leaves out %s: %v", path, err))
				} else {
					wanted = yield(e, nil)
				}
			}
			return nil
		})
	}
}

func readFile(root fs.FS, path string) (entry, error) {
	info, err := fs.Stat(root, path)
	switch {
	case err != nil:
		return entry{}, err
	case !info.Mode().IsRegular():
		return entry{}, errors.New("it is not a file or a link to one")
	case info.Size() > maxValueBytes:
		return entry{}, checkSizes(0, info.Size())
	}
	content, err := fs.ReadFile(root, path)
	return entry{fileEntry, int64(info.Mode().Perm()), path, content}, err
}
