package doctor

import (
	"cmp"
	"context"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"knarr/internal/host"
	"knarr/internal/host/datadir"
	"knarr/internal/node/daemonargs"
	"knarr/internal/node/network/flannel"
	"knarr/internal/node/network/netpol"
	"knarr/internal/release/version"
	"knarr/pkg/daemons/config"
)

// cgroups takes the root's cgroup.controllers, which only v2 has, and /proc/self/cgroup.
func (e *exam) cgroups(controllers, membership string) {
	const topic = "cgroups"
	enabled, kind := strings.Fields(controllers), "v2"
	if len(enabled) == 0 {
		kind = "v1"
		for line := range strings.Lines(membership) {
			enabled = append(enabled, strings.Split(strings.Split(line+"::", ":")[1], ",")...)
		}
	}
	isEnabled := func(name string) bool { return slices.Contains(enabled, name) }
	lacking := slices.DeleteFunc([]string{"cpu", "cpuset", "memory", "pids"}, isEnabled)
	switch {
	case len(lacking) > 0:
		e.Fail(topic, "these controllers are off: "+strings.Join(lacking, ", "), cgroupCure(lacking))
	case kind == "v1":
		e.Warn(topic, "v1, which Kubernetes has deprecated", "boot with systemd.unified_cgroup_hierarchy=1 when you can")
	default:
		e.Pass(topic, "v2, with cpu, cpuset, memory and pids")
	}
}

func cgroupCure(lacking []string) string {
	if !slices.Contains(lacking, "memory") {
		return "mount cgroups (OpenRC: rc-service cgroups start); in a container, have these controllers delegated"
	}
	const words = "cgroup_memory=1 cgroup_enable=memory"
	// Newer Raspberry Pi systems keep a notice at the second path.
	for _, path := range []string{"/boot/firmware/cmdline.txt", "/boot/cmdline.txt"} {
		if read(path) != "" {
			return fmt.Sprintf("add %s to the end of the one line in %s, and reboot", words, path)
		}
	}
	return "mount cgroups (OpenRC: rc-service cgroups start), or add " +
		words + " to the kernel's command line and reboot"
}

func (e *exam) modules(ctx context.Context) {
	const topic = "modules"
	const cure = "install your kernel's extra modules (Ubuntu: linux-modules-extra-$(uname -r)); " +
		"after a kernel upgrade, reboot"
	var lacking []string
	for _, module := range []struct {
		name   string
		loaded bool
	}{
		{"overlay", strings.Contains(read("/proc/filesystems"), "overlay")},
		{"br_netfilter", read("/proc/sys/net/bridge/bridge-nf-call-iptables") != ""},
		{"nf_conntrack", read("/proc/sys/net/netfilter/nf_conntrack_max") != ""},
	} {
		if module.loaded {
			continue
		}
		// -D loads nothing, with kmod's modprobe and with BusyBox's, which has no dry run.
		if _, loadable := ask(ctx, "modprobe", "-D", module.name); !loadable {
			lacking = append(lacking, module.name)
		}
	}
	err := flannel.CheckKernel(&e.node)
	if err != nil {
		e.Fail(topic, err.Error(), "")
	}
	if len(lacking) > 0 {
		e.Fail(topic, "the kernel lacks "+strings.Join(lacking, ", "), cure)
	} else if err == nil {
		e.Pass(topic, "overlay, br_netfilter, nf_conntrack, and those for the backend "+e.node.FlannelBackend)
	}
}

func (e *exam) kernelDefaults() {
	if err := host.CheckKernelDefaults(); err != nil && daemonargs.ProtectsKernel(&e.node.AgentConfig) {
		e.Fail("sysctls", err.Error(), "")
	}
}

// programs makes the checks that a start makes.
func (e *exam) programs(ctx context.Context) {
	before := len(e.Findings)
	filter, err := host.ChoosePacketFilter()
	if err == nil {
		err = netpol.Check(ctx, &e.node.AgentConfig)
	}
	if err != nil {
		e.Fail(ProgramsTopic, err.Error(), "")
	}
	if _, err := exec.LookPath("mount"); err != nil {
		e.Fail(ProgramsTopic, "mount is missing", "install util-linux")
	}
	if e.node.FlannelBackend == config.FlannelBackendIPSEC {
		if err := flannel.CheckStrongSwan(); err != nil {
			e.Fail(ProgramsTopic, err.Error(), "")
		}
	}
	if len(e.Findings) == before {
		e.Pass(ProgramsTopic, "all that knarr needs; Services use "+string(filter))
	}
}

func (e *exam) clock() {
	const topic, cure = "clock", "turn on time synchronisation: timedatectl set-ntp true, or install chrony"
	now := time.Now().UTC()
	state, err := unix.Adjtimex(&unix.Timex{})
	switch built := version.Date(); {
	case now.Before(built.Add(-24 * time.Hour)):
		e.Fail(topic, fmt.Sprintf("it says %s, before this knarr was made; certificates would not be valid",
			now.Format(time.DateTime)), cure)
	case err == nil && state == unix.TIME_ERROR:
		e.Warn(topic, "it says "+now.Format(time.DateTime)+" UTC, and is not synchronised", cure)
	default:
		e.Pass(topic, now.Format(time.DateTime)+" UTC")
	}
}

func (e *exam) disk() {
	const topic, least = "disk", 512 << 20
	dir := e.node.DataDir
	if err := cmp.Or(datadir.CheckIsOurs(dir, "server", "agent"), host.CheckCanExecute(dir)); err != nil {
		e.Fail(topic, err.Error(), "")
		return
	}
	free, total, err := host.DiskSpace(e.node.AgentDir())
	switch detail := fmt.Sprintf("%s of %s free for %s", host.FormatSize(free), host.FormatSize(total), dir); {
	case err != nil:
		e.Fail(topic, dir+": "+err.Error(), "choose another --data-dir")
	case host.IsReadOnly(dir):
		e.Fail(topic, dir+" is read-only", host.ReadOnlyCure)
	case free < least:
		e.Fail(topic, detail, "free at least "+host.FormatSize(least)+", or choose another --data-dir")
	case free < total/10:
		e.Warn(topic, detail, "free some space: below 5%, pods are evicted")
	default:
		e.Pass(topic, detail)
	}
}
