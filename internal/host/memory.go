package host

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
)

// CodeMemory is the page cache that knarr's programs need for their own code. The kernel counts it
// as available, but a host with less reads the same pages from disk over and over.
const CodeMemory = 80 << 20

// MemoryCure is the advice for a host that is short of memory.
const MemoryCure = "add memory or raise the limit, or remove pods, CRDs or large objects"

// Memory describes the host's memory or a cgroup's limit, whichever leaves less. All are bytes.
type Memory struct {
	Total int64
	// Available is what is free, or holds only cached files.
	Available int64
	// Swap is what could still be swapped out.
	Swap int64
	// Limited says that Total is a cgroup's limit.
	Limited bool
}

// Spare is how much more can be allocated before the host thrashes. It is negative on one that is short.
func (m Memory) Spare() int64 { return m.Available + m.Swap - CodeMemory }

func (m Memory) String() string {
	whose := "the host's"
	if m.Limited {
		whose = "a cgroup's limit of"
	}
	return fmt.Sprintf("%s of %s %s is available", FormatSize(max(m.Available, 0)), whose, FormatSize(m.Total))
}

// MemoryOf reads how much memory a process can have.
func MemoryOf(pid int) Memory { return readMemory(os.DirFS("/"), pid) }

// unlimited stands for a figure that is absent or is "max". Sums of a few do not overflow.
const unlimited = 1 << 60

func readMemory(root fs.FS, pid int) Memory {
	info := readFigures(root, "proc/meminfo")
	whole := Memory{Total: unlimited, Available: unlimited}
	if available, known := info["MemAvailable:"]; known {
		whole = Memory{Total: info["MemTotal:"] << 10, Available: available << 10, Swap: info["SwapFree:"] << 10}
	}
	least := whole
	mount, dir, read := memoryCgroup(root, pid)
	// Without a cgroup namespace, a container has only the last of these directories.
	for ; strings.HasPrefix(dir, mount); dir = path.Dir(dir) {
		if limit := read(root, dir, whole); limit.Limited && limit.Spare() < least.Spare() {
			least = limit
		}
	}
	return least
}

func memoryCgroup(root fs.FS, pid int) (mount, dir string, read func(fs.FS, string, Memory) Memory) {
	text, _ := fs.ReadFile(root, fmt.Sprintf("proc/%d/cgroup", pid))
	mount = cgroupRoot[1:]
	for line := range strings.Lines(string(text)) {
		_, rest, _ := strings.Cut(strings.TrimSpace(line), ":")
		controllers, own, _ := strings.Cut(rest, ":")
		if slices.Contains(strings.Split(controllers, ","), "memory") {
			return mount + "/memory", path.Join(mount, "memory", own), readLimitV1
		}
		if controllers == "" {
			dir = path.Join(mount, own)
		}
	}
	return mount, dir, readLimitV2
}

// readLimitV1 leaves out the kernel's memory, since cgroup v1 does not say how much of it is cache.
func readLimitV1(root fs.FS, dir string, whole Memory) Memory {
	stat := readFigures(root, dir+"/memory.stat")
	limit, known := stat["hierarchical_memory_limit"]
	if !known || limit >= whole.Total {
		return Memory{}
	}
	swap := whole.Swap
	if both, known := stat["hierarchical_memsw_limit"]; known {
		swap = min(swap, both-limit-stat["total_swap"])
	}
	if readFigure(root, dir+"/memory.swappiness") == 0 {
		swap = 0
	}
	used := stat["total_active_anon"] + stat["total_inactive_anon"] + stat["total_unevictable"]
	return Memory{Total: limit, Available: limit - used, Swap: max(swap, 0), Limited: true}
}

func readLimitV2(root fs.FS, dir string, whole Memory) Memory {
	limit := min(readFigure(root, dir+"/memory.max"), readFigure(root, dir+"/memory.high"))
	if limit >= whole.Total {
		return Memory{}
	}
	stat := readFigures(root, dir+"/memory.stat")
	var used int64
	for _, name := range []string{
		"active_anon", "inactive_anon", "unevictable", "slab_unreclaimable", "kernel_stack", "pagetables", "sock",
	} {
		used += stat[name]
	}
	swap := whole.Swap
	if allowed := readFigure(root, dir+"/memory.swap.max"); allowed < unlimited {
		swap = min(swap, allowed-readFigure(root, dir+"/memory.swap.current"))
	}
	return Memory{Total: limit, Available: limit - used, Swap: max(swap, 0), Limited: true}
}

func readFigure(root fs.FS, name string) int64 {
	text, _ := fs.ReadFile(root, name)
	figure, err := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64)
	if err != nil {
		return unlimited
	}
	return figure
}

// readFigures reads lines that begin with a name and a number.
func readFigures(root fs.FS, name string) map[string]int64 {
	text, _ := fs.ReadFile(root, name)
	figures := map[string]int64{}
	for line := range strings.Lines(string(text)) {
		if fields := strings.Fields(line); len(fields) > 1 {
			figures[fields[0]], _ = strconv.ParseInt(fields[1], 10, 64)
		}
	}
	return figures
}
