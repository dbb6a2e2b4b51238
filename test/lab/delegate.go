package lab

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// Under cgroup version 2, a cgroup either holds processes or passes
// controllers to its children. So processes step aside into these leaves.
const (
	callerLeaf = "knarr-lab.caller"
	hostLeaf   = "init"
)

// scopeMarker tells a restarted program that it has its scope.
const scopeMarker = "KNARR_LAB_SCOPE"

// enterDelegatedScope restarts the program in a cgroup of its own where systemd
// owns a version 2 hierarchy. A login session will not do: it holds the user's
// other processes and lacks controllers that a kubelet needs.
func enterDelegatedScope() error {
	if os.Geteuid() != 0 || os.Getenv(scopeMarker) != "" ||
		!exists("/run/systemd/system") || !exists(filepath.Join(cgroupRoot, "cgroup.controllers")) {
		return nil
	}
	systemdRun, err := exec.LookPath("systemd-run")
	if err != nil {
		return err
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	args := append([]string{systemdRun, "--scope", "--quiet", "--collect", "--property=Delegate=yes", "--", self},
		os.Args[1:]...)
	return fmt.Errorf("run systemd-run: %w", unix.Exec(systemdRun, args, append(os.Environ(), scopeMarker+"=1")))
}

// vacate moves this process from its cgroup into a leaf, and returns the cgroup
// that may now have children with controllers.
func vacate(dir string) (string, error) {
	if filepath.Base(dir) == callerLeaf {
		return filepath.Dir(dir), nil
	}
	if !exists(filepath.Join(dir, "cgroup.type")) {
		return dir, nil // the machine's root is exempt
	}
	if slices.ContainsFunc(members(dir), func(pid int) bool { return pid != os.Getpid() }) {
		return "", fmt.Errorf("cgroup %s holds other processes, so it cannot pass controllers on: "+
			"start this program alone in a cgroup that has cpu, cpuset, memory and pids", dir)
	}
	return dir, stepAside(dir, callerLeaf)
}

func stepAside(dir, leaf string) error {
	leaf = filepath.Join(dir, leaf)
	if err := os.Mkdir(leaf, 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return writeControl(leaf, "cgroup.procs", strconv.Itoa(os.Getpid()))
}

// delegate passes all of a cgroup's controllers to its children.
func delegate(dir string) error {
	controllers, err := os.ReadFile(filepath.Join(dir, "cgroup.controllers"))
	if err != nil {
		return err
	}
	for name := range strings.FieldsSeq(string(controllers)) {
		if err := writeControl(dir, "cgroup.subtree_control", "+"+name); err != nil {
			return fmt.Errorf("delegate %s: %w", name, err)
		}
	}
	return nil
}

// forCommands gives the cgroups where a host's commands run.
func (cs cgroups) forCommands() cgroups {
	if cs[0].unified() {
		return cs.child(hostLeaf)
	}
	return cs
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
