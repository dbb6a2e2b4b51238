package bundle

import (
	"archive/tar"
	"bytes"
	"fmt"
	"io"
	"os"

	"knarr/internal/base/atomicfile"
)

// markName is an empty directory at the start of an archive, which importers pass over.
// Without it, a bundle looks like any export of images that may exist nowhere else.
const markName = "knarr-bundle/"

func mark() []byte {
	var block bytes.Buffer
	// A constant header goes into memory.
	_ = tar.NewWriter(&block).WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: markName, Mode: 0o755})
	return block.Bytes()
}

func hasMark(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	first, err := tar.NewReader(file).Next()
	return err == nil && first.Name == markName
}

// MakeWay sets aside the file at path, unless it is empty or can be replaced with no loss.
func MakeWay(notes io.Writer, path string, replaceable func(path string) bool) error {
	if err := atomicfile.CheckPlain(path); err != nil {
		return err
	}
	if info, absent := os.Lstat(path); absent != nil || info.Size() == 0 || replaceable(path) {
		return nil //nolint:nilerr // nothing is in the way
	}
	aside, err := atomicfile.SetAside(path)
	if err == nil {
		fmt.Fprintf(notes, "%s was there already, and is kept as %s.\n", path, aside)
	}
	return err
}
