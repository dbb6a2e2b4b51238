package lab

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// mountAll builds the host's file tree: the machine's, read-only, with private
// places on top.
func (s bootSpec) mountAll() error {
	steps := []func() error{s.protectMachine, s.mountProc, s.mountSys, s.mountOverlays, s.mountPrograms, s.mountEmptyDirs}
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	// As under systemd, which container runtimes count on. The mounts were made
	// private first, so they have no peers on the machine.
	return mount("", "/", "", unix.MS_REC|unix.MS_SHARED, "")
}

func (s bootSpec) protectMachine() error {
	if err := mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return err
	}
	if err := unix.MountSetattr(unix.AT_FDCWD, "/", unix.AT_RECURSIVE,
		&unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}); err != nil {
		return fmt.Errorf("make the machine read-only (this needs Linux 5.12): %w", err)
	}
	if err := bind(s.Dir, s.Dir); err != nil {
		return err
	}
	// Hardened machines forbid in /var/tmp what containers need in /var/lib.
	return setMountFlags(s.Dir, 0,
		unix.MOUNT_ATTR_RDONLY|unix.MOUNT_ATTR_NOEXEC|unix.MOUNT_ATTR_NOSUID|unix.MOUNT_ATTR_NODEV)
}

// mountProc leaves only the network's sysctls writable: those are the host's own.
func (s bootSpec) mountProc() error {
	if err := replaceMount("proc", "/proc"); err != nil {
		return err
	}
	for _, path := range []string{"/proc/sys", "/proc/sysrq-trigger", "/proc/irq", "/proc/bus"} {
		if !exists(path) {
			continue
		}
		if err := errors.Join(bind(path, path), setMountFlags(path, unix.MOUNT_ATTR_RDONLY, 0)); err != nil {
			return err
		}
	}
	const network = "/proc/sys/net"
	if err := errors.Join(bind(network, network), setMountFlags(network, 0, unix.MOUNT_ATTR_RDONLY)); err != nil {
		return err
	}
	return s.maskSysctls()
}

// maskSysctls puts plain files over the machine-wide sysctls that a kubelet
// insists on setting.
func (s bootSpec) maskSysctls() error {
	for _, name := range []string{
		"vm/overcommit_memory", "vm/panic_on_oom", "kernel/panic", "kernel/panic_on_oops",
		"kernel/keys/root_maxkeys", "kernel/keys/root_maxbytes",
	} {
		path := filepath.Join("/proc/sys", name)
		if !exists(path) {
			continue
		}
		value, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		mask := s.backing(path)
		if err := errors.Join(os.WriteFile(mask, value, 0o644), bind(mask, path)); err != nil {
			return err
		}
	}
	return nil
}

// mountSys shows the host's own network devices and cgroups.
func (s bootSpec) mountSys() error {
	if err := errors.Join(replaceMount("sysfs", "/sys"), setMountFlags("/sys", unix.MOUNT_ATTR_RDONLY, 0)); err != nil {
		return err
	}
	if s.Cgroups[0].unified() {
		return mount("cgroup2", cgroupRoot, "cgroup2", 0, "")
	}
	if err := mount("tmpfs", cgroupRoot, "tmpfs", 0, "mode=755"); err != nil {
		return err
	}
	for _, c := range s.Cgroups {
		if err := mountHierarchy(c); err != nil {
			return err
		}
	}
	return nil
}

func mountHierarchy(c cgroup) error {
	kind := "cgroup"
	if c.Controllers == "" {
		kind = "cgroup2"
	}
	if err := errors.Join(os.MkdirAll(c.Mount, 0o755), mount(kind, c.Mount, kind, 0, c.Controllers)); err != nil {
		return err
	}
	// A joint hierarchy such as cpu,cpuacct also goes by each name.
	if names := strings.Split(filepath.Base(c.Mount), ","); len(names) > 1 {
		for _, name := range names {
			if err := os.Symlink(c.Mount, filepath.Join(cgroupRoot, name)); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s bootSpec) mountOverlays() error {
	for _, path := range []string{"/etc", "/usr"} {
		upper, work := s.backing(path), s.backing(path)+".work"
		if err := errors.Join(os.MkdirAll(upper, 0o755), os.MkdirAll(work, 0o755)); err != nil {
			return err
		}
		if err := mount("overlay", path, "overlay", 0, "lowerdir="+path+",upperdir="+upper+",workdir="+work); err != nil {
			return err
		}
	}
	return nil
}

// mountPrograms gives the host a /usr/local/bin with only its own programs in it.
func (s bootSpec) mountPrograms() error {
	const dir = "/usr/local/bin"
	if err := os.MkdirAll(s.backing(dir), 0o755); err != nil {
		return err
	}
	for name, source := range s.Programs {
		// Mounted before the directory, which may be where the source is.
		target := filepath.Join(s.backing(dir), name)
		if err := errors.Join(os.WriteFile(target, nil, 0o755), bind(source, target),
			setMountFlags(target, unix.MOUNT_ATTR_RDONLY, 0)); err != nil {
			return err
		}
	}
	return mount(s.backing(dir), dir, "", unix.MS_BIND|unix.MS_REC, "")
}

func (s bootSpec) mountEmptyDirs() error {
	if err := errors.Join(mount("tmpfs", "/run", "tmpfs", 0, "mode=755"),
		mount("tmpfs", "/dev/shm", "tmpfs", 0, "")); err != nil {
		return err
	}
	const public = os.ModeSticky | 0o777
	for _, dir := range []struct {
		path string
		mode os.FileMode
	}{
		{"/var/lib", 0o755}, {"/var/log", 0o755}, {"/opt", 0o755}, {"/root", 0o700}, {"/tmp", public},
		{scratchParent, public}, // last, because it hides the backing directories
	} {
		backing := s.backing(dir.path)
		if err := errors.Join(os.MkdirAll(backing, 0), os.Chmod(backing, dir.mode), bind(backing, dir.path)); err != nil {
			return err
		}
	}
	return nil
}

// backing is where the machine stores one of the host's private paths.
func (s bootSpec) backing(path string) string {
	return filepath.Join(s.Dir, strings.ReplaceAll(path[1:], "/", "-"))
}

// replaceMount detaches the old mounts, so that nothing finds them in mountinfo.
func replaceMount(kind, target string) error {
	if err := unix.Unmount(target, unix.MNT_DETACH); err != nil {
		return fmt.Errorf("unmount %s: %w", target, err)
	}
	return mount(kind, target, kind, unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, "")
}

func bind(source, target string) error { return mount(source, target, "", unix.MS_BIND, "") }

func mount(source, target, kind string, flags uintptr, data string) error {
	if err := unix.Mount(source, target, kind, flags, data); err != nil {
		return fmt.Errorf("mount %q on %s: %w", source, target, err)
	}
	return nil
}

func setMountFlags(path string, set, unset uint64) error {
	if err := unix.MountSetattr(unix.AT_FDCWD, path, 0, &unix.MountAttr{Attr_set: set, Attr_clr: unset}); err != nil {
		return fmt.Errorf("change the mount at %s: %w", path, err)
	}
	return nil
}
