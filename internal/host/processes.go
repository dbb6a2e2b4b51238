package host

import (
	"os"
	"strconv"
	"strings"
)

// Process is a running process.
type Process struct {
	PID, Parent int
	Name        string
	// Program is the path that it was started from, even if that has been deleted.
	Program string
}

// Processes lists the running processes, without zombies.
func Processes() []Process {
	entries, _ := os.ReadDir("/proc")
	var all []Process
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		text, _ := os.ReadFile("/proc/" + entry.Name() + "/stat")
		found := parseStat(string(text))
		if found.state == "" || found.state == "Z" {
			continue
		}
		program, _ := os.Readlink("/proc/" + entry.Name() + "/exe")
		all = append(all, Process{pid, found.parent, found.name, strings.TrimSuffix(program, " (deleted)")})
	}
	return all
}

// stat holds the first fields of /proc/PID/stat.
type stat struct {
	name, state string
	parent      int
}

// parseStat returns the zero stat for the empty text of a process that has ended.
func parseStat(text string) stat {
	// The name, in brackets, may itself hold brackets and spaces.
	opening, closing := strings.IndexByte(text, '('), strings.LastIndexByte(text, ')')
	fields := strings.Fields(text[closing+1:])
	if opening < 0 || len(fields) < 2 {
		return stat{}
	}
	parent, _ := strconv.Atoi(fields[1])
	return stat{name: text[opening+1 : closing], state: fields[0], parent: parent}
}

// InContainer reports whether the process has a PID namespace other than this one's.
func (p Process) InContainer() bool {
	own, _ := os.Readlink("/proc/self/ns/pid")
	theirs, err := os.Readlink("/proc/" + strconv.Itoa(p.PID) + "/ns/pid")
	return err == nil && theirs != own
}
