package host

import (
	"math"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// Memory returns the host's memory in bytes, or the cgroup's limit if knarr runs in a container.
func Memory() int64 {
	total := int64(math.MaxInt64)
	var system unix.Sysinfo_t
	if unix.Sysinfo(&system) == nil {
		total = int64(system.Totalram) * int64(system.Unit)
	}
	for _, path := range []string{"/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"} {
		text, _ := os.ReadFile(path)
		if limit, err := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64); err == nil {
			total = min(total, limit)
		}
	}
	return total
}
