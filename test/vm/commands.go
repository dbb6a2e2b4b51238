package vm

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"time"

	"knarr/test/lab"
)

// Run runs a command as root. It must succeed, and Run returns its standard
// output without surrounding white space.
func (m *Machine) Run(args ...string) string {
	m.t.Helper()
	result := m.TryRun(args...)
	m.must("run", result.Err)
	return strings.TrimSpace(result.Stdout)
}

// TryRun runs a command that may fail.
func (m *Machine) TryRun(args ...string) lab.Result {
	var stdout, stderr strings.Builder
	code, err := m.stream(&stdout, &stderr, args)
	result := lab.Result{Stdout: stdout.String(), Stderr: stderr.String(), Code: code}
	if err != nil {
		result.Err = fmt.Errorf("%q in the virtual machine: %w\n%s", args, err, result.Output())
	}
	return result
}

func (h *hardware) stream(stdout, stderr io.Writer, args []string) (code int, err error) {
	id, err := call[int](h, "Start", args)
	for err == nil {
		var piece output
		if piece, err = call[output](h, "Next", id); err != nil {
			break
		}
		if piece.Code != 0 {
			return piece.Code, fmt.Errorf("exit code %d", piece.Code)
		}
		if piece.Exited {
			return 0, nil
		}
		_, outErr := stdout.Write(piece.Stdout)
		_, errErr := stderr.Write(piece.Stderr)
		err = errors.Join(outErr, errErr)
	}
	return -1, err
}

// WriteFile writes a file with mode 0644, and makes its directories.
func (m *Machine) WriteFile(path, content string) {
	m.t.Helper()
	m.must("write "+path, m.send(path, 0o644, []byte(content)))
}

// CopyIn copies a file of the real machine, with its mode, to a path.
func (m *Machine) CopyIn(source, path string) {
	m.t.Helper()
	info, err := os.Stat(source)
	m.must("copy", err)
	content, err := os.ReadFile(source)
	m.must("copy", err)
	m.must("copy to "+path, m.send(path, info.Mode().Perm(), content))
}

func (h *hardware) send(path string, mode fs.FileMode, content []byte) error {
	const chunkSize = 4 << 20
	for offset := 0; offset == 0 || offset < len(content); offset += chunkSize {
		piece := chunk{Path: path, Mode: mode, Offset: int64(offset), Data: content[offset:min(offset+chunkSize, len(content))]}
		if _, err := call[struct{}](h, "Write", piece); err != nil {
			return err
		}
	}
	return nil
}

func call[Reply, Request any](h *hardware, method string, request Request) (Reply, error) {
	var reply, none Reply
	// Sending blocks too, if the machine hangs.
	done, guest := make(chan error, 1), h.guest
	go func() { done <- guest.Call("guest."+method, request, &reply) }()
	select {
	case err := <-done:
		return reply, err
	case <-time.After(Patience):
		return none, fmt.Errorf("no answer in %s", Patience)
	}
}
