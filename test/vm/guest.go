package vm

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/rpc"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"time"

	"knarr/internal/base/atomicfile"
	"knarr/internal/base/retry"
	"knarr/test/lab"
)

// The image runs the test binary itself at guestPath, and there it serves calls
// on a serial port. So commands work whatever a test does to the network.
const (
	guestPath = "/vm-guest/guest"
	portName  = "knarr.guest"
)

// Init must come first in TestMain. Where the program serves as a machine's
// guest, Init does not return.
func Init() {
	if len(os.Args) != 1 || os.Args[0] != guestPath {
		lab.Init()
		return
	}
	var port *os.File
	// udev may not have named the port yet.
	err := retry.Until(context.Background(), slog.Default(), "the port", func() (err error) {
		port, err = os.OpenFile("/dev/virtio-ports/"+portName, os.O_RDWR, 0)
		return err
	})
	server := rpc.NewServer()
	if err = errors.Join(err, server.RegisterName("guest", &guest{})); err == nil {
		server.ServeConn(port)
		err = errors.New("the port closed")
	}
	fmt.Fprintln(os.Stderr, err)
	os.Exit(1)
}

// output is a piece of what a command prints. The last piece has Exited set.
type output = struct {
	Stdout, Stderr []byte
	Exited         bool
	Code           int
}

// file is a small file to write.
type file = struct{ Path, Content string }

// guest has the methods that net/rpc serves.
type guest struct {
	mu      sync.Mutex
	outputs []chan output
}

// Start starts a command and gives the id for Next.
func (g *guest) Start(args []string, id *int) error {
	pieces := make(chan output, 64)
	// The shell gives a missing program its usual exit code.
	cmd := exec.Command("/bin/sh", append([]string{"-c", `exec "$@"`, "sh"}, args...)...)
	cmd.Dir = "/root"
	cmd.Stdout = writerFunc(func(data []byte) { pieces <- output{Stdout: data} })
	cmd.Stderr = writerFunc(func(data []byte) { pieces <- output{Stderr: data} })
	// A daemon that the command leaves behind may hold the pipes open.
	cmd.WaitDelay = 2 * time.Second
	if err := cmd.Start(); err != nil {
		return err
	}
	go func() {
		_ = cmd.Wait() // the exit code says it all
		code := cmd.ProcessState.ExitCode()
		if status, ok := cmd.ProcessState.Sys().(syscall.WaitStatus); ok && status.Signaled() {
			code = 128 + int(status.Signal())
		}
		pieces <- output{Exited: true, Code: code}
	}()
	g.mu.Lock()
	defer g.mu.Unlock()
	*id, g.outputs = len(g.outputs), append(g.outputs, pieces)
	return nil
}

// Next waits for more of a command's output.
func (g *guest) Next(id int, piece *output) error {
	g.mu.Lock()
	pieces := g.outputs[id]
	g.mu.Unlock()
	*piece = <-pieces
	return nil
}

// Write replaces a file.
func (*guest) Write(f file, _ *struct{}) error {
	return atomicfile.Write(f.Path, []byte(f.Content), 0o644)
}

// writerFunc hands on a copy of each write.
type writerFunc func([]byte)

func (f writerFunc) Write(data []byte) (int, error) {
	f(append([]byte(nil), data...))
	return len(data), nil
}
