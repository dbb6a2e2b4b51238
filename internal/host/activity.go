package host

import (
	"fmt"
	"os"
	"path/filepath"
)

// Activity is what a process is doing at one moment.
type Activity int

const (
	// Asleep has every thread waiting for a lock, a timer or a peer.
	Asleep Activity = iota
	// Busy has a thread that runs, or waits for a core, for memory or for a disk.
	Busy
	// Stopped is held by a signal or a debugger.
	Stopped
)

// ActivityOf looks at each thread of the process.
func ActivityOf(pid int) Activity {
	// The pattern is well formed.
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/stat", pid))
	activity := Asleep
	for _, path := range threads {
		text, _ := os.ReadFile(path)
		switch parseStat(string(text)).state {
		case "T", "t":
			return Stopped
		case "R", "D":
			activity = Busy
		}
	}
	return activity
}
