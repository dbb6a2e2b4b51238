package lab

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"

	"golang.org/x/sys/unix"
)

const hostPath = "/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// bootSpec tells a host's first process what to set up.
type bootSpec struct {
	Name       string
	Dir        string
	Cgroups    cgroups
	Programs   map[string]string
	ResolvConf string
	Hidden     []string
	// Again keeps the files of an earlier boot.
	Again bool
}

// boot runs as process 1 of a new host. It returns only on failure.
func boot(encoded string) error {
	if os.Getpid() != 1 {
		return errors.New("a host boots only in namespaces of its own")
	}
	var spec bootSpec
	if err := json.Unmarshal([]byte(encoded), &spec); err != nil {
		return err
	}
	// The cgroup namespace is this thread's alone until the exec below.
	runtime.LockOSThread()
	unix.Umask(0o022)
	steps := []func() error{spec.enterCgroups, spec.mountAll, spec.nameHost}
	if !spec.Again {
		steps = append(steps, spec.writeIdentity, spec.forget)
	}
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	// cat is all the init that a host needs: it exits when the lifeline closes,
	// and while SIGCHLD is ignored the kernel reaps its orphans.
	signal.Ignore(unix.SIGCHLD)
	return fmt.Errorf("run cat: %w", unix.Exec("/bin/cat", []string{"cat"}, nil))
}

func (s bootSpec) enterCgroups() error {
	if err := s.Cgroups.add(os.Getpid()); err != nil {
		return err
	}
	if err := unix.Unshare(unix.CLONE_NEWCGROUP); err != nil {
		return fmt.Errorf("make a cgroup namespace: %w", err)
	}
	if root := s.Cgroups[0]; root.unified() {
		if err := stepAside(root.Dir, hostLeaf); err != nil {
			return err
		}
		return delegate(root.Dir)
	}
	return nil
}

func (s bootSpec) writeIdentity() error {
	var id [16]byte
	if _, err := rand.Read(id[:]); err != nil {
		return err
	}
	for path, content := range map[string]string{
		"/etc/hostname":    s.Name + "\n",
		"/etc/hosts":       "127.0.0.1 localhost\n::1 localhost ip6-localhost\n",
		"/etc/machine-id":  fmt.Sprintf("%x\n", id),
		"/etc/resolv.conf": s.ResolvConf,
	} {
		// The machine's may be a link into /run, which is empty here.
		if err := errors.Join(os.RemoveAll(path), os.WriteFile(path, []byte(content), 0o644)); err != nil {
			return err
		}
	}
	return nil
}

func (s bootSpec) nameHost() error { return unix.Sethostname([]byte(s.Name)) }

// forget removes hidden programs, and the settings of any real node on the
// machine, from the host's overlays.
func (s bootSpec) forget() error {
	paths := []string{"/etc/rancher", "/etc/cni", "/etc/containerd", "/etc/crictl.yaml"}
	for _, program := range s.Hidden {
		for _, dir := range filepath.SplitList(hostPath) {
			paths = append(paths, filepath.Join(dir, program))
		}
	}
	for _, path := range paths {
		if _, err := os.Lstat(path); err != nil {
			continue
		}
		if err := os.RemoveAll(path); err != nil {
			return err
		}
	}
	return nil
}
