package lab

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Memory is a proportional set size in bytes: a shared page counts once, split among its users.
type Memory struct{ Anonymous, Total int64 }

// Memory is zero for a process that has exited.
func (p ProcessInfo) Memory() Memory {
	rollup, _ := os.ReadFile(fmt.Sprintf("/proc/%d/smaps_rollup", p.PID))
	return Memory{counter(string(rollup), "Pss_Anon:") << 10, counter(string(rollup), "Pss:") << 10}
}

// Memory adds up every process on the host, pods included.
func (h *Host) Memory() (sum Memory) {
	for _, process := range h.Processes() {
		own := process.Memory()
		sum.Anonymous += own.Anonymous
		sum.Total += own.Total
	}
	return sum
}

// CPUTime is what the host's processes have used, those that have exited too.
func (h *Host) CPUTime() time.Duration {
	h.t.Helper()
	c := h.controller("cpuacct")
	if c.unified() {
		return time.Duration(counter(h.readControl(c, "cpu.stat"), "usage_usec")) * time.Microsecond
	}
	return time.Duration(counter("total "+h.readControl(c, "cpuacct.usage"), "total"))
}

// LimitMemory caps the host, with no swap. The page cache that it fills counts too.
func (h *Host) LimitMemory(mebibytes int) {
	h.t.Helper()
	c := h.controller("memory")
	limit, swap := "memory.limit_in_bytes", "memory.swappiness"
	if c.unified() {
		limit, swap = "memory.max", "memory.swap.max"
	}
	must(h.t, "limit memory", writeControl(c.Dir, limit, strconv.Itoa(mebibytes<<20)))
	if exists(filepath.Join(c.Dir, swap)) {
		must(h.t, "forbid swap", writeControl(c.Dir, swap, "0"))
	}
}

// LimitCPU gives the host this many hundredths of one core.
func (h *Host) LimitCPU(percent int) {
	h.t.Helper()
	// The period is 100 ms, and the quota is in microseconds.
	c, quota := h.controller("cpu"), "cpu.cfs_quota_us"
	if c.unified() {
		quota = "cpu.max"
	}
	must(h.t, "limit CPU", writeControl(c.Dir, quota, strconv.Itoa(percent*1000)))
}

// OOMKills counts the host's processes that the kernel has killed for lack of memory.
func (h *Host) OOMKills() (kills int64) {
	h.t.Helper()
	c := h.controller("memory")
	if c.unified() {
		return counter(h.readControl(c, "memory.events"), "oom_kill")
	}
	for _, dir := range cgroupTree(c.Dir) {
		text, _ := os.ReadFile(filepath.Join(dir, "memory.oom_control")) // a pod's may have just gone
		kills += counter(string(text), "oom_kill")
	}
	return kills
}

func (h *Host) controller(name string) cgroup {
	h.t.Helper()
	index := slices.IndexFunc(h.cgroups, func(c cgroup) bool {
		return c.unified() || slices.Contains(strings.Split(c.Controllers, ","), name)
	})
	if index < 0 {
		h.t.Fatalf("this machine has no %s cgroup controller", name)
	}
	return h.cgroups[index]
}

func (h *Host) readControl(c cgroup, name string) string {
	h.t.Helper()
	text, err := os.ReadFile(filepath.Join(c.Dir, name))
	must(h.t, "read a cgroup", err)
	return string(text)
}

// counter returns the number after a label, or 0.
func counter(text, label string) int64 {
	fields := strings.Fields(text)
	index := slices.Index(fields, label)
	if index < 0 || index == len(fields)-1 {
		return 0
	}
	number, _ := strconv.ParseInt(fields[index+1], 10, 64)
	return number
}
