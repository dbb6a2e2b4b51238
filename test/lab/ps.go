package lab

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// ProcessInfo describes a running process. Ids are as the machine sees them.
type ProcessInfo struct {
	PID, Parent int
	Args        []string
}

// CommandLine is the arguments joined by spaces.
func (p ProcessInfo) CommandLine() string { return strings.Join(p.Args, " ") }

// Processes lists what runs on the host, pods included, except its init.
func (h *Host) Processes() []ProcessInfo {
	var list []ProcessInfo
	for _, pid := range h.cgroups.pids() {
		if info, ok := describeProcess(pid); ok && pid != h.init.Process.Pid {
			list = append(list, info)
		}
	}
	return list
}

// FindProcesses lists the processes whose command line contains text.
func (h *Host) FindProcesses(text string) []ProcessInfo {
	return slices.DeleteFunc(h.Processes(), func(p ProcessInfo) bool { return !strings.Contains(p.CommandLine(), text) })
}

// Signal signals one of the host's processes, and refuses any other.
func (h *Host) Signal(pid int, signal syscall.Signal) {
	h.t.Helper()
	must(h.t, fmt.Sprintf("signal process %d", pid), h.TrySignal(pid, signal))
}

// TrySignal is Signal for a process that may have ended.
func (h *Host) TrySignal(pid int, signal syscall.Signal) error {
	// The handle comes first, so that the id cannot be reused after the check.
	process, err := os.FindProcess(pid)
	if err != nil {
		return err
	}
	defer func() { _ = process.Release() }()
	if !slices.Contains(h.cgroups.pids(), pid) {
		return fmt.Errorf("host %s has no process %d", h.Name, pid)
	}
	return process.Signal(signal)
}

// describeProcess reports false for a process that has exited.
func describeProcess(pid int) (ProcessInfo, bool) {
	cmdline, err := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
	if err != nil || len(cmdline) == 0 {
		return ProcessInfo{}, false
	}
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		return ProcessInfo{}, false
	}
	_, rest, _ := strings.Cut(string(status), "\nPPid:\t")
	field, _, _ := strings.Cut(rest, "\n")
	parent, err := strconv.Atoi(field)
	args := strings.Split(strings.TrimRight(string(cmdline), "\x00"), "\x00")
	return ProcessInfo{PID: pid, Parent: parent, Args: args}, err == nil
}
