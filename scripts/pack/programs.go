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

	"knarr/internal/protocol/attach"
	"knarr/internal/release"
)

// packPrograms compresses the other CNI plugins with bridge as their dictionary, since most of their code is the same.
func packPrograms(out *output) ([]release.Program, error) {
	programs := []release.Program{{Name: "containerd-shim-runc-v2"}, {Name: "runc"}, {Name: "bridge", CNI: true}}
	for _, name := range []string{"bandwidth", "host-local", attach.Plugin, "loopback", "macvlan", "portmap", "static"} {
		programs = append(programs, release.Program{Name: name, CNI: true, Base: "bridge"})
	}
	for i, program := range programs {
		var err error
		programs[i].SHA256, err = packProgram(out, program, program.File())
		if err != nil {
			return nil, err
		}
	}
	return programs, nil
}

func packProgram(out *output, program release.Program, file string) (sha256 string, err error) {
	code, err := readStatic(filepath.Join(out.programDir, program.Name))
	if err != nil {
		return "", err
	}
	if program.Base == "" {
		return hash(code), out.update(file, code, compress)
	}
	basePath := filepath.Join(out.programDir, program.Base)
	base, err := os.ReadFile(basePath)
	if err != nil {
		return "", err
	}
	againstBase := func(w io.Writer, content []byte) error { return runZstd(w, content, "--patch-from="+basePath) }
	return hash(code), out.update(file, code, againstBase, base...)
}

func compress(w io.Writer, content []byte) error { return runZstd(w, content) }

// runZstd uses the zstd program, whose output is a tenth smaller than the Go
// library's, and the same for any number of threads.
func runZstd(w io.Writer, content []byte, options ...string) error {
	zstd := exec.Command("zstd", append(options, "-19", "-T0", "--quiet", fmt.Sprint("--stream-size=", len(content)))...)
	var complaint bytes.Buffer
	zstd.Stdin, zstd.Stdout, zstd.Stderr = bytes.NewReader(content), w, &complaint
	if err := zstd.Run(); err != nil {
		return fmt.Errorf("zstd: %w: %s", err, &complaint)
	}
	return nil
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
