package host

import (
	"fmt"
	"testing"
	"testing/fstest"
)

func TestReadMemory(t *testing.T) {
	const mib, v1, v2, own = 1 << 20, "sys/fs/cgroup/memory/", "sys/fs/cgroup/", "proc/1/cgroup"
	bytes := func(mebibytes int) string { return fmt.Sprintln(mebibytes * mib) }
	meminfo := func(available, swap int) string {
		return fmt.Sprintf("MemTotal: %d kB\nMemFree: 8 kB\nMemAvailable: %d kB\nSwapFree: %d kB\n", 4096<<10, available<<10, swap<<10)
	}
	statV1 := "hierarchical_memory_limit " + bytes(512) + "total_active_anon " + bytes(100) +
		"total_inactive_anon " + bytes(200) + "total_active_file " + bytes(212)
	statV2 := "inactive_anon " + bytes(290) + "slab_unreclaimable " + bytes(10) +
		"slab_reclaimable " + bytes(100) + "active_file " + bytes(112)
	whole, limited := Memory{4096 * mib, 3000 * mib, 0, false}, Memory{512 * mib, 212 * mib, 0, true}
	type files map[string]string
	for name, c := range map[string]struct {
		files
		wanted Memory
	}{
		"a host full of page cache": {files{own: "0::/a\n", v2 + "a/memory.max": "max\n"}, whole},
		"nothing to read":           {files{"proc/meminfo": ""}, Memory{Total: unlimited, Available: unlimited}},
		"v2, a limit above the process": {files{
			own: "0::/a/b\n", v2 + "a/b/memory.max": bytes(1024), v2 + "a/memory.max": bytes(512), v2 + "a/memory.stat": statV2,
		}, limited},
		"v2, a container's soft limit": {files{
			own: "0::/init\n", v2 + "memory.max": "max\n", v2 + "memory.high": bytes(512), v2 + "memory.stat": statV2,
		}, limited},
		"v2, some swap": {files{
			"proc/meminfo": meminfo(3000, 900), own: "0::/\n", v2 + "memory.max": bytes(512), v2 + "memory.stat": statV2,
			v2 + "memory.swap.max": bytes(64), v2 + "memory.swap.current": bytes(4),
		}, Memory{512 * mib, 212 * mib, 60 * mib, true}},
		"v2, outside the namespace": {files{own: "0::/../a\n", v2 + "memory.max": bytes(512)}, whole},
		"a host with less than the limit leaves": {files{
			"proc/meminfo": meminfo(50, 0), own: "0::/\n", v2 + "memory.max": bytes(512), v2 + "memory.stat": statV2,
		}, Memory{4096 * mib, 50 * mib, 0, false}},
		"v1, no limit": {files{
			own: "4:memory:/\n", v1 + "memory.stat": "hierarchical_memory_limit 9223372036854771712\n",
		}, whole},
		"v1, a container without a namespace": {files{own: "4:memory:/docker/a\n0::/\n", v1 + "memory.stat": statV1}, limited},
		"v1, swap forbidden": {files{
			"proc/meminfo": meminfo(3000, 900), own: "4:memory:/a\n", v1 + "a/memory.stat": statV1, v1 + "a/memory.swappiness": "0\n",
		}, limited},
		"v1, some swap": {files{
			"proc/meminfo": meminfo(3000, 900), own: "4:memory:/a\n", v1 + "a/memory.stat": statV1 + "hierarchical_memsw_limit " + bytes(600),
		}, Memory{512 * mib, 212 * mib, 88 * mib, true}},
	} {
		root := fstest.MapFS{"proc/meminfo": {Data: []byte(meminfo(3000, 0))}}
		for path, text := range c.files {
			root[path] = &fstest.MapFile{Data: []byte(text)}
		}
		if got := readMemory(root, 1); got != c.wanted {
			t.Errorf("%s: got %#v, want %#v", name, got, c.wanted)
		}
	}
}
