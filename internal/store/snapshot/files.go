package snapshot

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"knarr/internal/protocol/datamarker"
)

// maxNames bounds a tree, which links can multiply. The deployer reads no more either.
const maxNames = 100_000

// fileWalk yields the manifests and static files. One that cannot be read is no reason to have no snapshot.
type fileWalk struct {
	Keeper
	yield func(entry, error) bool
	names int
	// written are the names that containers write to.
	written []string
}

func (k Keeper) usersFiles(yield func(entry, error) bool) {
	for _, dir := range usersDirs() {
		if !(&fileWalk{Keeper: k, yield: yield}).visit(dir, nil) {
			return
		}
	}
}

// visit takes a path below server/, and the resolved directories that led to it. It returns false to stop the walk.
func (w *fileWalk) visit(name string, above []string) bool {
	path := filepath.Join(w.Control.ServerDir(), name)
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist) && above == nil:
		return true
	case err != nil:
	case info.IsDir():
		return w.enter(name, above)
	case !info.Mode().IsRegular():
		err = errors.New("it is not a file or a link to one")
	case info.Size() > maxValueBytes:
		err = checkSizes(0, info.Size())
	default:
		var content []byte
		content, err = os.ReadFile(path)
		if err == nil {
			return w.yield(entry{fileEntry, int64(info.Mode().Perm()), name, content}, nil)
		}
	}
	w.leaveOut(name, err)
	return true
}

func (w *fileWalk) enter(name string, above []string) bool {
	resolved, err := filepath.EvalSymlinks(filepath.Join(w.Control.ServerDir(), name))
	var entries []fs.DirEntry
	switch {
	case err != nil:
	case filepath.Base(name) == ".git":
		return true
	case slices.ContainsFunc(above, func(dir string) bool { return isWithin(resolved, dir) }):
		// A link that leads back up is a loop.
		return true
	case slices.Contains(w.written, name):
		// A copy of a running database is of no use, and a container's links may lead to any file of the host.
		err = errors.New("a Compose project's containers write to it")
	case strings.HasPrefix(name, "static/") && !isWithin(above[0], resolved):
		err = errors.New("it is a link out of static/, which is not served")
	case w.names > maxNames:
		err = fmt.Errorf("the tree has over %d names", maxNames)
	default:
		entries, err = os.ReadDir(resolved)
		for _, below := range datamarker.Read(resolved) {
			w.written = append(w.written, filepath.Join(name, below))
		}
	}
	if err != nil {
		w.leaveOut(name, err)
	}
	w.names += len(entries)
	for _, e := range entries {
		if !w.visit(filepath.Join(name, e.Name()), append(above, resolved)) {
			return false
		}
	}
	return true
}

func (w *fileWalk) leaveOut(name string, cause error) {
	w.Log.Warn(fmt.Sprintf("the snapshot leaves out %s: %v", name, cause))
}

func isWithin(dir, path string) bool {
	relative, err := filepath.Rel(dir, path)
	return err == nil && filepath.IsLocal(relative)
}
