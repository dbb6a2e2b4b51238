package host

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"knarr/internal/base/atomicfile"
)

const cgroupRoot = "/sys/fs/cgroup"

// VacateCgroupRoot prepares a container with cgroup v2 and no systemd. What it
// sees as the root is an ordinary cgroup, which cannot both hold processes and
// pass controllers on to pods, so its processes move to a leaf.
func VacateCgroupRoot(traits Traits) error {
	// The true root has no cgroup.type.
	if traits.CgroupV1 || traits.Systemd || !atomicfile.Resolves(filepath.Join(cgroupRoot, "cgroup.type")) {
		return nil
	}
	pids, err := os.ReadFile(filepath.Join(cgroupRoot, "cgroup.procs"))
	if err != nil || len(pids) == 0 {
		return err
	}
	leaf := filepath.Join(cgroupRoot, "init")
	if err := os.MkdirAll(leaf, 0o755); err != nil {
		return fmt.Errorf("%w: the container needs a writable cgroup tree", err)
	}
	for pid := range strings.FieldsSeq(string(pids)) {
		err := os.WriteFile(filepath.Join(leaf, "cgroup.procs"), []byte(pid), 0o644)
		if err != nil && !errors.Is(err, syscall.ESRCH) {
			return fmt.Errorf("move process %s out of the root cgroup: %w", pid, err)
		}
	}
	return nil
}

// ProtectFromOOM has the kernel kill pods before this process and its children.
// Where that is not allowed, they compete as equals.
func ProtectFromOOM() { _ = os.WriteFile("/proc/self/oom_score_adj", []byte("-999"), 0o644) }
