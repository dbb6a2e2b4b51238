// Package proctitle keeps arguments, which may hold tokens, out of the process list.
package proctitle

import (
	"os"
	"strings"
	"unsafe"
)

// HideFrom blanks the process's arguments from index first on, and returns
// them all, intact. Call it before anything else has kept one of os.Args.
func HideFrom(first int) []string {
	for i := first; i < len(os.Args); i++ {
		// The runtime's strings point at the memory that /proc/PID/cmdline shows.
		shown := unsafe.Slice(unsafe.StringData(os.Args[i]), len(os.Args[i]))
		os.Args[i] = strings.Clone(os.Args[i])
		clear(shown)
	}
	return os.Args
}
