package compose

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"knarr/internal/base/textfile"
)

// A reader reads one project, and keeps it within its folder and its limits.
type reader struct {
	Source
	// folder is as it was given, and absolute is the same folder from the root.
	folder, absolute string
	faults           Faults
	// stopped is a fault after which nothing more is read.
	stopped     error
	work, ports int
	// definitions are the absolute paths of the files that decide what the containers may do.
	definitions []string
}

func newReader(source Source) *reader {
	r := &reader{Source: source, folder: filepath.Dir(source.Paths[0])}
	r.absolute, r.stopped = filepath.Abs(r.folder)
	return r
}

func (r *reader) stop(at Position, format string, args ...any) {
	if r.stopped == nil {
		r.stopped = Faults{{at, fmt.Sprintf(format, args...)}}
	}
}

// spend reports whether reading may go on.
func (r *reader) spend(at Position, bytes int) bool {
	r.work += bytes
	if r.work > maxWork {
		r.stop(at, "with its aliases, variables and other files, the project is larger than the limit of %d MiB: "+
			"split it", maxWork>>20)
	}
	return r.stopped == nil
}

// read refuses files outside the folder. Whoever may write a project could otherwise copy any of
// the server's files, such as its token, into a pod.
func (r *reader) read(at Position, path string) ([]byte, error) {
	outside := errors.New("it is outside the project's folder: copy it into the folder")
	if !within(r.absolute, absolute(path)) {
		return nil, outside
	}
	content, err := r.Files.Read(path)
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	switch {
	case err != nil:
		return nil, err
	// The Compose file itself may be a link, as any manifest may.
	case path != r.Paths[0] && !within(withoutLinks(r.absolute), withoutLinks(absolute(path))):
		return nil, outside
	case len(content) > maxFileBytes:
		return nil, fmt.Errorf("it is larger than the limit of %d MiB", maxFileBytes>>20)
	case !r.spend(at, valueWork+len(content)):
		return nil, errors.New("the project is too large")
	}
	return content, nil
}

// text stops the reading at a line that is not text.
func (r *reader) text(at Position, path string) ([]byte, error) {
	content, err := r.read(at, path)
	if err != nil {
		return nil, err
	}
	text, err := textfile.Decode(content)
	if bad, found := errors.AsType[textfile.LineError](err); found {
		r.stop(Position{path, bad.Line}, "the line %s", bad.Problem)
	}
	return text, err
}

// define notes both where a file is and where it leads, since either could be overwritten.
func (r *reader) define(path string) {
	path = absolute(path)
	name := filepath.Join(withoutLinks(filepath.Dir(path)), filepath.Base(path))
	for _, place := range []string{name, withoutLinks(path)} {
		if !slices.Contains(r.definitions, place) {
			r.definitions = append(r.definitions, place)
		}
	}
}

func (r *reader) documents(at Position, path string) []Document {
	r.define(path)
	text, err := r.text(at, path)
	if err != nil {
		r.stop(at, "cannot read %s: %v", path, err)
		return nil
	}
	documents, err := r.Files.Parse(path, text)
	if r.stopped == nil {
		r.stopped = err
	}
	return documents
}

// absolute cannot fail, since newReader has found the working directory.
func absolute(path string) string {
	path, _ = filepath.Abs(path)
	return path
}

// withoutLinks resolves as much of an absolute path as exists.
func withoutLinks(path string) string {
	resolved, err := filepath.EvalSymlinks(path)
	if err != nil && path != filepath.Dir(path) {
		return filepath.Join(withoutLinks(filepath.Dir(path)), filepath.Base(path))
	}
	return resolved
}

func within(dir, path string) bool {
	return path == dir || strings.HasPrefix(path, strings.TrimSuffix(dir, "/")+"/")
}
