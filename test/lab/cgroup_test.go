package lab

import (
	"slices"
	"testing"
)

func TestParseCgroups(t *testing.T) {
	for name, test := range map[string]struct {
		membership, mountinfo string
		want                  cgroups
	}{
		"version 2": {
			"0::/user.slice/a.scope\n",
			"30 24 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw,nsdelegate\n",
			cgroups{{"/sys/fs/cgroup", "", "/sys/fs/cgroup/user.slice/a.scope"}},
		},
		"hybrid, with a joint and an unmounted hierarchy": {
			"3:rdma:/\n2:cpu,cpuacct:/a\n1:name=systemd:/b\n0::/\n",
			"30 24 0:26 / /sys/fs/cgroup rw - tmpfs tmpfs rw\n" +
				"31 30 0:27 / /sys/fs/cgroup/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct\n" +
				"32 30 0:28 / /sys/fs/cgroup/systemd rw - cgroup cgroup rw,xattr,name=systemd\n" +
				"33 30 0:29 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw\n",
			cgroups{
				{"/sys/fs/cgroup/cpu,cpuacct", "cpu,cpuacct", "/sys/fs/cgroup/cpu,cpuacct/a"},
				{"/sys/fs/cgroup/systemd", "name=systemd", "/sys/fs/cgroup/systemd/b"},
				{"/sys/fs/cgroup/unified", "", "/sys/fs/cgroup/unified"},
			},
		},
		"container that sees only its own part": {
			"1:memory:/docker/abc/job\n",
			"31 30 0:27 /docker/abc /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory\n",
			cgroups{{"/sys/fs/cgroup/memory", "memory", "/sys/fs/cgroup/memory/job"}},
		},
	} {
		if got := parseCgroups(test.membership, test.mountinfo); !slices.Equal(got, test.want) {
			t.Errorf("%s: got %v, want %v", name, got, test.want)
		}
	}
}
