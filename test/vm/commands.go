package vm

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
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
	_, err := call[struct{}](m.hardware, "Write", file{path, content})
	m.must("write "+path, err)
}

// CopyIn is CopyContent for a file of the real machine.
func (m *Machine) CopyIn(source, path string) {
	m.t.Helper()
	content, err := os.ReadFile(source)
	m.must("copy", err)
	m.CopyContent(content, path)
}

// CopyToolbox gives knarr the lab's toolbox image.
func (m *Machine) CopyToolbox() {
	m.t.Helper()
	m.CopyContent([]byte(lab.ImageArchive(m.t, lab.ToolboxImage)), lab.ImagesDir+"/toolbox.tar")
}

// CopyContent writes an executable file of up to 1 GiB.
func (m *Machine) CopyContent(content []byte, path string) {
	m.t.Helper()
	disk, err := os.OpenFile(filepath.Join(m.dir, transferDisk), os.O_WRONLY, 0)
	m.must("copy", err)
	_, err = disk.Write(content)
	m.must("copy", errors.Join(err, disk.Close()))
	m.Run("sh", "-ec", `mkdir -p "${1%/*}"; dd if=/dev/vdc of="$1" bs=4M iflag=direct,fullblock `+
		`count=$(($2 / 4194304 + 1)); truncate -s "$2" "$1"; chmod 755 "$1"`,
		"sh", path, strconv.Itoa(len(content)))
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
