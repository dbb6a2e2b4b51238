package lab

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"
)

// gate holds a command back until it is in the host's cgroups. The arguments
// pass through untouched, and the command keeps the shell's process id.
const gate = `read -r _ <&3 && exec "$@" 3<&-`

// prepare describes a command for spawn. It leads a process group, so that a
// time limit can end its children too.
func (h *Host) prepare(c Command) *exec.Cmd {
	return &exec.Cmd{
		Path:        "/bin/sh",
		Args:        append([]string{"sh", "-c", gate, h.Name}, c.Args...),
		Env:         slices.Concat([]string{"PATH=" + hostPath, "HOME=/root"}, h.config.env, c.Env),
		Dir:         "/root",
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
}

// spawn starts a prepared command on the host, as a child of this process.
func (h *Host) spawn(cmd *exec.Cmd) error {
	held, release, err := os.Pipe()
	if err != nil {
		return err
	}
	defer discard(held)
	defer discard(release)
	cmd.ExtraFiles = []*os.File{held}
	err = h.Do(func() error {
		if err := dropMachinePowers(); err != nil {
			return err
		}
		return cmd.Start()
	})
	if err != nil {
		return err
	}
	if err = h.cgroups.forCommands().add(cmd.Process.Pid); err == nil {
		_, err = release.WriteString("\n")
	}
	if err != nil {
		return errors.Join(err, cmd.Process.Kill(), cmd.Wait())
	}
	return nil
}

// dropMachinePowers denies this thread's children the capabilities that no
// namespace confines.
func dropMachinePowers() error {
	for _, capability := range []uintptr{unix.CAP_SYS_MODULE, unix.CAP_SYS_TIME, unix.CAP_SYS_BOOT, unix.CAP_SYS_RAWIO} {
		if err := unix.Prctl(unix.PR_CAPBSET_DROP, capability, 0, 0, 0); err != nil {
			return fmt.Errorf("drop capability %d: %w", capability, err)
		}
	}
	return nil
}

// exitCode follows the shell: 128 plus the signal for a process that was killed.
func exitCode(state *os.ProcessState) int {
	if state == nil {
		return -1
	}
	if status, ok := state.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return 128 + int(status.Signal())
	}
	return state.ExitCode()
}
