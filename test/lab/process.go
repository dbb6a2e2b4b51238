package lab

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"
)

// Process is a command running in the background. It ends with its lab at the
// latest.
type Process struct {
	// PID is the process id as the machine sees it.
	PID int

	t       T
	name    string
	args    []string
	logPath string
	cmd     *exec.Cmd
	done    chan struct{}
}

// Start starts a command in the background and captures its output.
func (h *Host) Start(args ...string) *Process {
	h.t.Helper()
	return h.StartCommand(Command{Args: args})
}

// StartCommand is Start with input or environment.
func (h *Host) StartCommand(c Command) *Process {
	h.t.Helper()
	// A file, unlike a pipe, is complete as soon as the process has exited,
	// whoever else inherited it.
	log, err := os.CreateTemp(h.dir, "*.log")
	must(h.t, "make a log", err)
	defer discard(log)

	cmd := h.prepare(c)
	cmd.Stdout, cmd.Stderr = log, log
	if c.Stdin != "" {
		cmd.Stdin = strings.NewReader(c.Stdin)
	}
	p := h.watch(cmd, c.Args, log.Name())
	h.mu.Lock()
	defer h.mu.Unlock()
	h.started = append(h.started, p)
	return p
}

// watch spawns a prepared command and reaps it when it exits.
func (h *Host) watch(cmd *exec.Cmd, args []string, logPath string) *Process {
	h.t.Helper()
	name := fmt.Sprintf("`%s` on %s", strings.Join(args, " "), h.Name)
	must(h.t, "start "+name, h.spawn(cmd))
	p := &Process{PID: cmd.Process.Pid, t: h.t, name: name, args: args, logPath: logPath, cmd: cmd,
		done: make(chan struct{})}
	go func() {
		_ = cmd.Wait() // Wait reports the exit code
		close(p.done)
	}()
	return p
}

// For returns the same process reporting to another test, such as a subtest.
func (p *Process) For(t T) *Process {
	view := *p
	view.t = t
	return &view
}

// Log returns the standard output and error so far.
func (p *Process) Log() string {
	p.t.Helper()
	text, err := os.ReadFile(p.logPath)
	must(p.t, "read the log of "+p.name, err)
	return string(text)
}

// WaitForLog returns the first whole line of the log that contains text. It
// fails at once if the process exits without one.
func (p *Process) WaitForLog(text string) string {
	p.t.Helper()
	var found string
	err := poll(patience(), func() error {
		exited := p.Exited() // before reading, or its last words could be missed
		log := p.Log()
		for line := range strings.Lines(log) {
			if strings.Contains(line, text) && (exited || strings.HasSuffix(line, "\n")) {
				found = strings.TrimSuffix(line, "\n")
				return nil
			}
		}
		if exited {
			return hopeless{fmt.Errorf("it exited with code %d:\n%s", p.Wait(), tail(log))}
		}
		return fmt.Errorf("its log ends:\n%s", tail(log))
	})
	must(p.t, fmt.Sprintf("wait for %s to log %q", p.name, text), err)
	return found
}

// Done is closed when the process has exited.
func (p *Process) Done() <-chan struct{} { return p.done }

// Exited reports whether the process has exited.
func (p *Process) Exited() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

// Wait waits for the process to exit and returns its exit code, which is 128
// plus the signal if it was killed.
func (p *Process) Wait() int {
	p.t.Helper()
	select {
	case <-p.done:
	case <-time.After(patience()):
		p.t.Fatalf("%s is still running after %s:\n%s", p.name, patience(), tail(p.Log()))
	}
	return exitCode(p.cmd.ProcessState)
}

// Signal signals the process, but not its children. It must still be running.
func (p *Process) Signal(signal syscall.Signal) {
	p.t.Helper()
	must(p.t, "signal "+p.name, p.cmd.Process.Signal(signal))
}

// Stop sends SIGTERM and returns the exit code.
func (p *Process) Stop() int {
	p.t.Helper()
	p.Signal(syscall.SIGTERM)
	return p.Wait()
}

// Kill sends SIGKILL and waits.
func (p *Process) Kill() {
	p.t.Helper()
	p.Signal(syscall.SIGKILL)
	p.Wait()
}
