package main

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"knarr/internal/base/atomicfile"
)

// output is the payload directory. A stamp records what each file was made from.
type output struct {
	// recipe is this program's hash: changing how files are made remakes them.
	recipe     string
	programDir string
	wanted     []string
}

func newOutput(programDir string) (*output, error) {
	self, err := os.ReadFile("/proc/self/exe")
	return &output{recipe: hash(self), programDir: programDir}, err
}

func hash(content []byte) string { return fmt.Sprintf("%x", sha256.Sum256(content)) }

// update makes the named file from input, unless it already was. dictionary is what else convert reads.
func (o *output) update(name string, input []byte, convert func(io.Writer, []byte) error, dictionary ...byte) error {
	o.wanted = append(o.wanted, name)
	path, stampPath := filepath.Join(payloadDir, name), filepath.Join(stampDir, name)
	stamp := func(result []byte) []byte {
		return fmt.Appendln(nil, o.recipe, hash(input), hash(dictionary), hash(result))
	}
	if old, err := os.ReadFile(path); err == nil {
		if oldStamp, err := os.ReadFile(stampPath); err == nil && bytes.Equal(oldStamp, stamp(old)) {
			return nil
		}
	}
	var result bytes.Buffer
	if err := convert(&result, input); err != nil {
		return fmt.Errorf("make %s: %w", name, err)
	}
	fmt.Printf("packed %s: %d KiB to %d KiB\n", name, len(input)>>10, result.Len()>>10)
	if err := atomicfile.Write(path, result.Bytes(), 0o644); err != nil {
		return err
	}
	return atomicfile.Write(stampPath, stamp(result.Bytes()), 0o644)
}

// removeStale keeps the files of other commits out of the binary.
func (o *output) removeStale(keep ...string) error {
	entries, err := os.ReadDir(payloadDir)
	if err != nil {
		return err
	}
	keep = slices.Concat(keep, o.wanted)
	for _, entry := range entries {
		if slices.Contains(keep, entry.Name()) {
			continue
		}
		if err := os.Remove(filepath.Join(payloadDir, entry.Name())); err != nil {
			return err
		}
	}
	return nil
}
