package footprint

import (
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// unmapProgram lets go of the program's own unchanged pages. Most were needed only
// to start, and the kernel reclaims mapped code last. The rest return from the page cache.
func unmapProgram() {
	program, _ := os.Readlink("/proc/self/exe")
	mappings, _ := os.ReadFile("/proc/self/smaps")
	var start, end uintptr
	for line := range strings.Lines(string(mappings)) {
		var access string
		if program != "" && strings.HasSuffix(line, " "+program+"\n") {
			_, err := fmt.Sscanf(line, "%x-%x %s", &start, &end, &access)
			if err != nil || strings.Contains(access, "w") {
				end = 0
			}
		} else if changed, found := strings.CutPrefix(line, "Anonymous:"); found {
			if end != 0 && strings.TrimSpace(changed) == "0 kB" {
				_, _, _ = unix.Syscall(unix.SYS_MADVISE, start, end-start, unix.MADV_DONTNEED) // it is only advice
			}
			end = 0
		}
	}
}
