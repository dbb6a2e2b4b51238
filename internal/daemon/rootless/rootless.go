// Package rootless runs knarr in an ordinary user's namespaces, which the host's rootlesskit makes.
// Inside them the usual paths lead to the user's files, so the rest of knarr need not know.
package rootless

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"knarr/internal/host"
	"knarr/internal/host/datadir"
	"knarr/pkg/daemons/config"
)

// Child names the command that runs inside.
const Child = "rootless"

// Enter turns this process into rootlesskit, whose child gets input. It returns only on failure.
func Enter(input []byte) error {
	self, err := os.Executable()
	if err := errors.Join(err, Check(), CheckStopped()); err != nil {
		return err
	}
	note, err := host.MemoryFile("configuration", bytes.NewReader(input))
	if err != nil {
		return err
	}
	defer note.Close()
	// Arguments would show tokens to every user.
	_, err = note.Seek(0, io.SeekStart)
	if err := errors.Join(err, unix.Dup3(int(note.Fd()), 0, 0), os.MkdirAll(datadir.UserRunDir(), 0o700)); err != nil {
		return err
	}
	command := []string{
		"rootlesskit", "--state-dir=" + datadir.UserRunDir(), "--net=slirp4netns",
		"--cidr=" + config.RootlessNetwork, "--disable-host-loopback", "--port-driver=builtin",
		"--copy-up=/etc", "--copy-up=/run", "--copy-up=/var/lib",
		"--propagation=rslave", "--pidns", "--cgroupns", "--evacuate-cgroup2=init",
		self, "child", Child,
	}
	if !ownsCgroup() {
		command = append([]string{"systemd-run", "--user", "--scope", "--quiet", "--property=Delegate=yes"}, command...)
	}
	return become(command)
}

func become(command []string) error {
	path, err := exec.LookPath(command[0])
	if err != nil {
		return err
	}
	return syscall.Exec(path, command, append(os.Environ(), "XDG_RUNTIME_DIR="+filepath.Dir(datadir.UserRunDir())))
}

// ownsCgroup holds in a unit of its own, and not in a login's or a terminal's.
func ownsCgroup() bool {
	procs := filepath.Join("/sys/fs/cgroup", strings.TrimPrefix(read("/proc/self/cgroup"), "0::"), "cgroup.procs")
	return read(procs) == strconv.Itoa(os.Getpid()) && unix.Access(procs, unix.W_OK) == nil
}

// CheckStopped fails while the user's knarr runs.
func CheckStopped() error {
	if pid := runningChild(); pid != "" {
		return fmt.Errorf("a knarr of this user's (process %s) is running: stop it first", pid)
	}
	return nil
}

// runningChild goes by rootlesskit's socket, since the file outlasts a kill.
func runningChild() string {
	if host.SocketAnswers(apiSocket()) != nil {
		return ""
	}
	return read(filepath.Join(datadir.UserRunDir(), "child_pid"))
}

func apiSocket() string { return filepath.Join(datadir.UserRunDir(), "api.sock") }

// Visit runs a command inside the namespaces of the user's running knarr, in place
// of this process. It returns nil if there is none.
func Visit(arguments []string) error {
	if os.Geteuid() == 0 || runningChild() == "" {
		return nil
	}
	self, selfErr := os.Executable()
	dir, err := os.Getwd()
	if err := errors.Join(selfErr, err); err != nil {
		return err
	}
	return become(append([]string{
		"nsenter", "--target=" + runningChild(), "--user", "--preserve-credentials",
		"--mount", "--net", "--pid", "--cgroup", "--wd=" + dir, self,
	}, arguments...))
}
