package lab

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

const cgroupRoot = "/sys/fs/cgroup"

// cgroup is a place in one hierarchy.
type cgroup struct {
	Mount       string // where the hierarchy is mounted
	Controllers string // as in /proc/self/cgroup; empty for version 2
	Dir         string
}

// unified reports whether this is the one hierarchy of a pure version 2 machine.
func (c cgroup) unified() bool { return c.Mount == cgroupRoot && c.Controllers == "" }

// cgroups is the same place in every hierarchy.
type cgroups []cgroup

// callerCgroups gives the cgroups that labs nest below, so that the caller's
// limits bind them too.
func callerCgroups() (cgroups, error) {
	membership, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return nil, err
	}
	mountinfo, err := os.ReadFile("/proc/self/mountinfo")
	if err != nil {
		return nil, err
	}
	own := parseCgroups(string(membership), string(mountinfo))
	if len(own) == 0 {
		return nil, fmt.Errorf("no cgroup hierarchy is mounted at %s", cgroupRoot)
	}
	if own[0].unified() {
		own[0].Dir, err = vacate(own[0].Dir)
	}
	return own, err
}

func parseCgroups(membership, mountinfo string) cgroups {
	var found cgroups
	for line := range strings.Lines(membership) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if len(fields) != 3 {
			continue
		}
		if mount, root, ok := findHierarchy(mountinfo, fields[1]); ok {
			dir := filepath.Join(mount, strings.TrimPrefix(fields[2], root))
			found = append(found, cgroup{Mount: mount, Controllers: fields[1], Dir: dir})
		}
	}
	return found
}

// findHierarchy gives a hierarchy's mount point and the cgroup that it shows.
func findHierarchy(mountinfo, controllers string) (mount, root string, ok bool) {
	first, _, _ := strings.Cut(controllers, ",")
	for line := range strings.Lines(mountinfo) {
		left, right, _ := strings.Cut(line, " - ")
		place, kind := strings.Fields(left), strings.Fields(right)
		if len(place) < 5 || len(kind) < 3 || !strings.HasPrefix(place[4], cgroupRoot) {
			continue
		}
		v1 := kind[0] == "cgroup" && slices.Contains(strings.Split(kind[2], ","), first)
		if v1 || kind[0] == "cgroup2" && controllers == "" {
			return place[4], place[3], true
		}
	}
	return "", "", false
}

func (cs cgroups) child(name string) cgroups {
	children := slices.Clone(cs)
	for i := range children {
		children[i].Dir = filepath.Join(children[i].Dir, name)
	}
	return children
}

func (cs cgroups) dirs() []string {
	dirs := make([]string, len(cs))
	for i, c := range cs {
		dirs[i] = c.Dir
	}
	return dirs
}

func (cs cgroups) create() error {
	for _, c := range cs {
		err := os.Mkdir(c.Dir, 0o755)
		switch {
		case err != nil:
		case c.unified():
			err = delegate(filepath.Dir(c.Dir))
		case slices.Contains(strings.Split(c.Controllers, ","), "cpuset"):
			err = inheritCpuset(c.Dir)
		}
		if err != nil {
			return fmt.Errorf("make a cgroup: %w", err)
		}
	}
	return nil
}

// inheritCpuset fills a version 1 cpuset, which is born with no CPU to run on.
func inheritCpuset(dir string) error {
	for _, name := range []string{"cpuset.cpus", "cpuset.mems"} {
		value, err := os.ReadFile(filepath.Join(filepath.Dir(dir), name))
		if err != nil {
			return err
		}
		if err := writeControl(dir, name, string(value)); err != nil {
			return err
		}
	}
	return nil
}

func (cs cgroups) add(pid int) error {
	for _, c := range cs {
		if err := writeControl(c.Dir, "cgroup.procs", strconv.Itoa(pid)); err != nil {
			return err
		}
	}
	return nil
}

// pids lists the processes in these cgroups and below them.
func (cs cgroups) pids() []int {
	var pids []int
	// Every hierarchy holds them all.
	for _, dir := range cgroupTree(cs[0].Dir) {
		pids = append(pids, members(dir)...)
	}
	slices.Sort(pids)
	return slices.Compact(pids)
}

// members lists one cgroup's processes. A cgroup that has just gone has none.
func members(dir string) []int {
	text, _ := os.ReadFile(filepath.Join(dir, "cgroup.procs"))
	var pids []int
	for field := range strings.FieldsSeq(string(text)) {
		if pid, err := strconv.Atoi(field); err == nil {
			pids = append(pids, pid)
		}
	}
	return pids
}

// cgroupTree lists dir and the cgroups below it, children before parents.
func cgroupTree(dir string) []string {
	var tree []string
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if entry.IsDir() {
			tree = append(tree, cgroupTree(filepath.Join(dir, entry.Name()))...)
		}
	}
	return append(tree, dir)
}

func removeCgroup(root string) error {
	var errs []error
	for _, dir := range cgroupTree(root) {
		if err := os.Remove(dir); err != nil && !errors.Is(err, fs.ErrNotExist) {
			// Under version 1 a frozen process cannot die. Only the freezer has this file.
			_ = writeControl(dir, "freezer.state", "THAWED")
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

func writeControl(dir, name, value string) error {
	f, err := os.OpenFile(filepath.Join(dir, name), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = f.WriteString(value)
	return errors.Join(err, f.Close())
}
