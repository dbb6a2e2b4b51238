package source

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"knarr/internal/base/textfile"
)

var (
	errWriting   = errors.New("the file is being written")
	errDirectory = errors.New("this is a directory, not a file")
)

// An input is the state of one path that a File depends on.
type input struct {
	path  string
	stamp stamp
	// digest stands for the content, or for the reason why there is none.
	digest string
}

// A reading is an input with its content.
type reading struct {
	input
	raw []byte
	err error
}

func read(path string) reading {
	r := reading{input: input{path: path, stamp: stampOf(path)}}
	r.raw, r.err = readClosed(path)
	if r.err == nil && stampOf(path) != r.stamp {
		r.raw, r.err = nil, errWriting
	}
	switch {
	case r.err == nil:
		sum := sha256.Sum256(r.raw)
		r.digest = hex.EncodeToString(sum[:])
	case errors.Is(r.err, errDirectory):
		// Where it really is decides what ".." means.
		r.digest, _ = Resolve(path)
	default:
		r.digest = r.err.Error()
		if r.stamp.failure == nil {
			// The cause may pass without a trace in stat.
			r.stamp = stamp{}
		}
	}
	return r
}

func readClosed(path string) ([]byte, error) {
	// Merely opening a device can have effects.
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return nil, err
	case info.IsDir():
		return nil, errDirectory
	case !info.Mode().IsRegular():
		return nil, errors.New("this is a pipe or a device: save the text in an ordinary file")
	}
	file, err := openWithoutWaiting(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if hasWriter(file) {
		return nil, errWriting
	}
	var raw bytes.Buffer
	if info.Size() <= maxFileBytes {
		raw.Grow(int(info.Size()) + bytes.MinRead)
		if _, err := raw.ReadFrom(io.LimitReader(file, maxFileBytes+1)); err != nil {
			return nil, err
		}
	}
	if info.Size() > maxFileBytes || raw.Len() > maxFileBytes {
		return nil, fmt.Errorf("the file is larger than the limit of %d MiB: split it", maxFileBytes>>20)
	}
	if hasWriter(file) {
		return nil, errWriting
	}
	return raw.Bytes(), nil
}

func (r reading) absent() bool { return errors.Is(r.err, fs.ErrNotExist) }

func (r reading) text() ([]byte, error) {
	at := Position{File: r.path}
	if r.err != nil {
		return nil, at.errorf("%w", withoutPath(r.err))
	}
	text, err := textfile.Decode(r.raw)
	if bad, found := errors.AsType[textfile.LineError](err); found {
		at.Line = bad.Line
		return nil, at.errorf("the line %s", bad.Problem)
	}
	if err != nil {
		return nil, at.errorf("%w", err)
	}
	return text, nil
}

// A recorder reads each path once, so that all steps of a load see the same
// bytes, and remembers what the load depended on.
type recorder struct {
	readings []reading
	index    map[string]int
	// emptyResources are the files in which a kustomization found no objects.
	emptyResources []string
	cache          parseCache
	// notes and written are what a Compose project says besides its objects.
	notes   []string
	written []string
}

func (r *recorder) read(path string) reading {
	i, ok := r.index[path]
	if !ok {
		if r.index == nil {
			r.index = map[string]int{}
		}
		i = len(r.readings)
		r.index[path] = i
		r.readings = append(r.readings, read(path))
	}
	return r.readings[i]
}
