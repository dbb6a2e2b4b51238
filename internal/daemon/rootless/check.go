package rootless

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"knarr/internal/base/atomicfile"
	"knarr/internal/host/datadir"
)

// Check names each prerequisite that the host lacks, with its cure.
func Check() error {
	if os.Geteuid() == 0 {
		return errors.New("--rootless is for an ordinary user: run it without sudo")
	}
	if !filepath.IsAbs(os.Getenv("HOME")) {
		return errors.New("--rootless needs HOME to be set")
	}
	// Most users' PATH lacks where nft and ip are.
	if err := os.Setenv("PATH", os.Getenv("PATH")+":/usr/local/sbin:/usr/sbin:/sbin"); err != nil {
		return err
	}
	problems := slices.Concat(lackingPrograms(), lackingIDs(), lackingSession(), lackingKernel())
	if len(problems) == 0 {
		return nil
	}
	return errors.New("this host is not ready for --rootless:\n  " + strings.Join(problems, "\n  "))
}

func read(path string) string {
	content, _ := os.ReadFile(path)
	return strings.TrimSpace(string(content))
}

func lackingPrograms() (problems []string) {
	for _, need := range [][2]string{
		{"rootlesskit", "rootlesskit"}, {"slirp4netns", "slirp4netns"}, {"newuidmap", "uidmap"},
		{"nsenter", "util-linux"}, {"ip", "iproute2"}, {"nft", "nftables"},
	} {
		if _, err := exec.LookPath(need[0]); err != nil {
			problems = append(problems, fmt.Sprintf("%s is missing: install the %s package", need[0], need[1]))
		}
	}
	return problems
}

func lackingIDs() (problems []string) {
	id := strconv.Itoa(os.Getuid())
	name := id
	if me, err := user.Current(); err == nil {
		name = me.Username
	}
	for _, kind := range []string{"uid", "gid"} {
		ranges := "\n" + read("/etc/sub"+kind)
		if !strings.Contains(ranges, "\n"+name+":") && !strings.Contains(ranges, "\n"+id+":") {
			problems = append(problems, fmt.Sprintf("/etc/sub%s has no range for %s: "+
				"sudo usermod --add-sub%[1]ss 100000-165535 %[2]s, or another free range", kind, name))
		}
	}
	return problems
}

func lackingSession() []string {
	if !atomicfile.Exists("/sys/fs/cgroup/cgroup.controllers") {
		return []string{"it has cgroup v1: boot with systemd.unified_cgroup_hierarchy=1"}
	}
	id := os.Getuid()
	cgroup := fmt.Sprintf("/sys/fs/cgroup/user.slice/user-%d.slice/user@%[1]d.service", id)
	delegated := strings.Fields(read(cgroup + "/cgroup.controllers"))
	if !atomicfile.Exists(filepath.Join(filepath.Dir(datadir.UserRunDir()), "systemd")) {
		return []string{fmt.Sprintf("this user has no systemd of its own: sudo loginctl enable-linger %d", id)}
	}
	isDelegated := func(name string) bool { return slices.Contains(delegated, name) }
	if lacking := slices.DeleteFunc([]string{"cpu", "cpuset", "memory", "pids"}, isDelegated); len(lacking) > 0 {
		return []string{fmt.Sprintf("the cgroup controllers %s are not delegated: in sudo systemctl edit user@.service, "+
			"write Delegate=cpu cpuset io memory pids below [Service], and reboot", strings.Join(lacking, ", "))}
	}
	return nil
}

func lackingKernel() (problems []string) {
	for _, setting := range []string{"kernel/unprivileged_userns_clone", "user/max_user_namespaces"} {
		if read("/proc/sys/"+setting) == "0" {
			problems = append(problems, fmt.Sprintf("user namespaces are forbidden: raise the sysctl %s",
				strings.ReplaceAll(setting, "/", ".")))
		}
	}
	// The kernel loads the others on demand.
	if !atomicfile.Exists("/proc/sys/net/bridge") {
		problems = append(problems, "the module br_netfilter is not loaded: "+
			"sudo modprobe br_netfilter, and name it in /etc/modules-load.d/knarr.conf")
	}
	return problems
}
