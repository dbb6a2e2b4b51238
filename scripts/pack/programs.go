package main

import (
	"bytes"
	"debug/elf"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"knarr/internal/release"
)

func packPrograms(out *output) ([]release.Program, error) {
	plugins := []string{"bandwidth", "bridge", "host-local", "loopback", "portmap"}
	var programs []release.Program
	for _, name := range append([]string{"containerd-shim-runc-v2", "runc"}, plugins...) {
		program := release.Program{Name: name, CNI: slices.Contains(plugins, name)}
		var err error
		program.SHA256, err = packProgram(out, name, program.File())
		if err != nil {
			return nil, err
		}
		programs = append(programs, program)
	}
	return programs, nil
}

func packProgram(out *output, name, file string) (sha256 string, err error) {
	code, err := readStatic(filepath.Join(out.programDir, name))
	if err != nil {
		return "", err
	}
	return hash(code), out.update(file, code, compress)
}

// compress uses the zstd program, whose output is a tenth smaller than the Go
// library's, and the same for any number of threads.
func compress(w io.Writer, content []byte) error {
	zstd := exec.Command("zstd", "-19", "-T0", "--quiet", fmt.Sprint("--stream-size=", len(content)))
	zstd.Stdin, zstd.Stdout, zstd.Stderr = bytes.NewReader(content), w, os.Stderr
	return zstd.Run()
}

// readStatic refuses a program that needs the host's libraries: it would work
// here, and fail in an image or on another distribution.
func readStatic(path string) ([]byte, error) {
	code, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	file, err := elf.NewFile(bytes.NewReader(code))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if slices.ContainsFunc(file.Progs, func(segment *elf.Prog) bool { return segment.Type == elf.PT_INTERP }) {
		return nil, fmt.Errorf("%s is linked dynamically: build it with -linkmode=external", path)
	}
	return code, nil
}
