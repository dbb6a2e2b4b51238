package host

import (
	"os"
	"strings"
	"unsafe"
)

// HideArgumentsFrom blanks the process's arguments, which may hold tokens, from index first on.
// It returns them all, intact. Call it before anything else has kept one of os.Args.
func HideArgumentsFrom(first int) []string {
	for i := first; i < len(os.Args); i++ {
		// The runtime's strings point at the memory that /proc/PID/cmdline shows.
		shown := unsafe.Slice(unsafe.StringData(os.Args[i]), len(os.Args[i]))
		os.Args[i] = strings.Clone(os.Args[i])
		clear(shown)
	}
	return os.Args
}

// SetProcessName has the process listed as knarr, whatever file it was started through.
func SetProcessName() { _ = os.WriteFile("/proc/self/comm", []byte("knarr"), 0) }
