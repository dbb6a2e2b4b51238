package lab

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// Command is a command that needs more than arguments.
type Command struct {
	// Args are the program and its arguments. No shell expands them.
	Args  []string
	Stdin string
	// Env holds extra NAME=value pairs.
	Env []string
	// Timeout limits RunCommand. It defaults to Patience.
	Timeout time.Duration
}

// Result is how a command ended.
type Result struct {
	Stdout, Stderr string
	// Code is the exit code: 128 plus the signal if it was killed, 127 if there
	// is no such program, and -1 if it could not start or ran out of time.
	Code int
	// Err is nil if Code is 0. Otherwise it names the command and has its output.
	Err error
}

// Output is the standard output followed by the standard error.
func (r Result) Output() string { return r.Stdout + r.Stderr }

func newResult(where string, args []string, stdout, stderr string, code int, err error) Result {
	r := Result{Stdout: stdout, Stderr: stderr, Code: code}
	if err != nil {
		r.Err = fmt.Errorf("%q on %s: %w\n%s", args, where, err, r.Output())
	}
	return r
}

// Run runs a command that must succeed and returns its standard output, without
// surrounding white space.
func (h *Host) Run(args ...string) string {
	h.t.Helper()
	return mustSucceed(h.t, h.TryRun(args...))
}

func mustSucceed(t T, r Result) string {
	t.Helper()
	must(t, "run", r.Err)
	return strings.TrimSpace(r.Stdout)
}

// TryRun runs a command that may fail.
func (h *Host) TryRun(args ...string) Result { return h.RunCommand(Command{Args: args}) }

// RunCommand is TryRun with input, environment or a time limit.
func (h *Host) RunCommand(c Command) Result {
	var stdout, stderr strings.Builder
	cmd := h.prepare(c)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(c.Stdin), &stdout, &stderr
	// A daemon that the command leaves behind may hold the pipes open.
	cmd.WaitDelay = 2 * time.Second
	if err := h.spawn(cmd); err != nil {
		return newResult(h.Name, c.Args, "", "", -1, err)
	}

	limit := cmp.Or(c.Timeout, patience())
	// The kill fails only if the group has just gone.
	timer := time.AfterFunc(limit, func() { _ = unix.Kill(-cmd.Process.Pid, unix.SIGKILL) })
	err := cmd.Wait()
	code := exitCode(cmd.ProcessState)
	switch timedOut := !timer.Stop(); {
	case code == 0:
		err = nil
	case timedOut:
		code, err = -1, fmt.Errorf("still running after %s", limit)
	}
	return newResult(h.Name, c.Args, stdout.String(), stderr.String(), code, err)
}
