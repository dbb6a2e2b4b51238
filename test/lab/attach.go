package lab

import (
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

// Attach starts a command on this program's own standard streams, so its Log
// stays empty. If the input is a terminal, the command has it until clean-up.
func (h *Host) Attach(args ...string) *Process {
	h.t.Helper()
	cmd := h.prepare(Command{Args: args, Env: []string{"TERM=" + os.Getenv("TERM")}})
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	if state, err := term.GetState(unix.Stdin); err == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{Foreground: true, Ctty: unix.Stdin}
		h.t.Cleanup(func() { reclaimTerminal(state) })
	}
	return h.watch(cmd, args, os.DevNull)
}

// reclaimTerminal ignores errors: the terminal may have hung up.
func reclaimTerminal(state *term.State) {
	// A background process that touches its terminal is stopped otherwise.
	signal.Ignore(unix.SIGTTOU)
	_ = unix.IoctlSetPointerInt(unix.Stdin, unix.TIOCSPGRP, unix.Getpgrp())
	_ = term.Restore(unix.Stdin, state)
}
