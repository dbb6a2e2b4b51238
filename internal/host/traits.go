// Package host finds out what this machine offers and how it is restricted.
package host

import (
	"errors"
	"fmt"
	"os/exec"

	"github.com/moby/sys/userns"
	"golang.org/x/sys/unix"

	"knarr/internal/base/atomicfile"
)

// PacketFilter is the kernel interface that rules are written with. The values
// are also kube-proxy's modes and the portmap plugin's backends.
type PacketFilter string

// The packet filters, in order of preference.
const (
	NFTables PacketFilter = "nftables"
	IPTables PacketFilter = "iptables"
)

// Traits are the facts that daemon settings depend on.
type Traits struct {
	CgroupV1 bool
	Systemd  bool
	// NoSysResource means that no process may lower its OOM score.
	NoSysResource bool
	// NestedNetwork means that this is not the first network namespace.
	NestedNetwork bool
	// UserNamespace means that root here is not the machine's.
	UserNamespace bool
	PacketFilter  PacketFilter
	// CredentialProviders means that the kubelet's are installed. Detect does not look for them.
	CredentialProviders bool
	// RuntimeCgroupDriver is that of an external runtime, if it is known. Detect does not ask.
	RuntimeCgroupDriver string
}

// Detect examines the host, and fails if it cannot run a node.
func Detect() (Traits, error) {
	var cgroups unix.Statfs_t
	if err := unix.Statfs(cgroupRoot, &cgroups); err != nil {
		return Traits{}, fmt.Errorf("cgroups are not mounted at /sys/fs/cgroup: %w", err)
	}
	if _, err := exec.LookPath("mount"); err != nil {
		return Traits{}, errors.New("the mount program is missing: install util-linux")
	}
	filter, err := ChoosePacketFilter()
	confined := userns.RunningInUserNS()
	return Traits{
		CgroupV1:      cgroups.Type != unix.CGROUP2_SUPER_MAGIC,
		Systemd:       atomicfile.Resolves("/run/systemd/system"),
		NoSysResource: confined || !hasCapability(unix.CAP_SYS_RESOURCE),
		UserNamespace: confined,
		// The kernel shows this setting to the first namespace only.
		NestedNetwork: !atomicfile.Resolves("/proc/sys/net/core/netdev_max_backlog"),
		PacketFilter:  filter,
	}, err
}

// Adaptations says, a line each, what knarr does differently on this host.
func (t Traits) Adaptations() (warnings, notes []string) {
	if t.CgroupV1 {
		warnings = append(warnings, "this host uses cgroup v1, which Kubernetes has deprecated: running anyway; "+
			"boot with cgroup v2 when you can")
	}
	if !t.Systemd {
		notes = append(notes, "no systemd: using the cgroupfs driver")
	}
	if t.NoSysResource {
		notes = append(notes, "no CAP_SYS_RESOURCE: pods' OOM scores cannot go below knarr's own")
	}
	if t.NestedNetwork {
		notes = append(notes, "not in the first network namespace: leaving the conntrack table's size alone")
	}
	if t.PacketFilter == IPTables {
		notes = append(notes, "no usable nftables: using iptables")
	}
	return warnings, notes
}

func hasCapability(capability int) bool {
	var sets [2]unix.CapUserData
	err := unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0])
	return err == nil && sets[capability/32].Effective&(1<<(capability%32)) != 0
}
