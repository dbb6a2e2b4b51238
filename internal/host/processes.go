package host

import (
	"os"
	"strconv"
	"strings"
)

// Process is one that is alive.
type Process struct {
	PID, Parent int
	Name        string
	// Program is the path that it was started from, even if that has been deleted.
	Program string
}

// Processes passes over those that end meanwhile.
func Processes() []Process {
	entries, _ := os.ReadDir("/proc")
	var all []Process
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		stat, _ := os.ReadFile("/proc/" + entry.Name() + "/stat")
		// The name, in brackets, may itself hold brackets and spaces.
		opening, closing := strings.IndexByte(string(stat), '('), strings.LastIndexByte(string(stat), ')')
		fields := strings.Fields(string(stat[closing+1:]))
		if opening < 0 || len(fields) < 2 || fields[0] == "Z" {
			continue
		}
		parent, _ := strconv.Atoi(fields[1])
		program, _ := os.Readlink("/proc/" + entry.Name() + "/exe")
		all = append(all, Process{pid, parent, string(stat[opening+1 : closing]), strings.TrimSuffix(program, " (deleted)")})
	}
	return all
}

// InContainer reports whether the process has a PID namespace other than this one's.
func (p Process) InContainer() bool {
	own, _ := os.Readlink("/proc/self/ns/pid")
	theirs, err := os.Readlink("/proc/" + strconv.Itoa(p.PID) + "/ns/pid")
	return err == nil && theirs != own
}
