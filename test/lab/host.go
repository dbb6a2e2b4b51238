package lab

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
	"k8s.io/apimachinery/pkg/util/validation"
)

// Host is a throwaway machine. It may write to /etc, /usr, /opt, /run, /root,
// /tmp, /var/tmp, /var/lib and /var/log; none of that reaches the real one.
type Host struct {
	// Name is the host name, and so the default node name.
	Name string
	// IP and IPv6 are the addresses of eth0, or empty where it has none.
	IP, IPv6 string

	*Network
	*machine
}

// machine is what the views of a host from several tests share.
type machine struct {
	config  hostConfig
	dir     string
	cgroups cgroups
	gateway *Network
	port    string

	init     *exec.Cmd
	lifeline io.Closer
	rebooted bool

	mu      sync.Mutex
	started []*Process
}

// Host boots a new host and plugs it into the switch.
func (l *Lab) Host(name string, options ...HostOption) *Host {
	l.t.Helper()
	h, err := l.addHost(name, options)
	must(l.t, "boot host "+name, err)
	return h
}

func (l *Lab) addHost(name string, options []HostOption) (*Host, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	number := len(l.hosts) + 1
	switch problems := validation.IsDNS1123Subdomain(strings.ToLower(name)); {
	case len(problems) > 0:
		return nil, errors.New(problems[0])
	case slices.ContainsFunc(l.hosts, func(h *Host) bool { return h.Name == name }):
		return nil, errors.New("the lab has a host of that name")
	case number > maxHosts:
		return nil, errors.New("the lab's subnet is full")
	}

	// The prefix keeps a host called "tasks" apart from the cgroup file.
	id := "host-" + name
	h := &Host{Name: name, Network: &Network{t: l.t}, machine: &machine{
		dir:     filepath.Join(l.scratch.dir, id),
		cgroups: l.scratch.cgroups.child(id),
		gateway: l.Gateway,
		port:    fmt.Sprintf("port%d", number),
	}}
	for _, option := range options {
		option(&h.config)
	}
	if !h.config.loopbackOnly && !h.config.noIPv4 {
		h.IP = fmt.Sprintf("192.0.2.%d", number)
	}
	if !h.config.loopbackOnly && h.config.ipv6 {
		h.IPv6 = fmt.Sprintf("2001:db8::%x", number)
	}
	if err := h.powerOn(); err != nil {
		return nil, err
	}
	l.hosts = append(l.hosts, h)
	return h, h.plugIn()
}

// For returns the same host reporting to another test, such as a subtest.
func (h *Host) For(t T) *Host {
	view := *h
	view.Network = &Network{t: t, namespaces: h.namespaces}
	return &view
}

// Reboot kills every process, and boots the host again with only its files and
// its address. Disks are not mounted, and views from For are of no more use.
func (h *Host) Reboot() {
	h.t.Helper()
	must(h.t, "unplug "+h.Name, h.unplug())
	must(h.t, "power off "+h.Name, h.powerOff())
	for _, dir := range h.cgroups.dirs() {
		must(h.t, "end the processes of "+h.Name, poll(patience(), func() error { return removeCgroup(dir) }))
	}
	h.rebooted = true
	must(h.t, "boot host "+h.Name, h.powerOn())
	must(h.t, "plug in "+h.Name, h.plugIn())
}

func (h *Host) powerOn() (err error) {
	spec := bootSpec{Name: h.Name, Dir: h.dir, Cgroups: h.cgroups, ResolvConf: h.config.resolver(),
		Hidden: h.config.hidden, Again: h.rebooted}
	spec.Programs = map[string]string{}
	for _, path := range h.config.programs {
		spec.Programs[filepath.Base(path)] = path
	}
	if !h.config.noKnarr {
		if spec.Programs["knarr"], err = knarrBinary(); err != nil {
			return err
		}
	}
	if err := errors.Join(os.MkdirAll(h.dir, 0o700), h.cgroups.create()); err != nil {
		return err
	}
	if err := h.startInit(spec); err != nil {
		return err
	}
	h.namespaces, err = openNamespaces(fmt.Sprintf("/proc/%d", h.init.Process.Pid), "net", "uts", "ipc", "cgroup",
		"pid", "mnt")
	if err != nil {
		return errors.Join(err, h.powerOff())
	}
	return nil
}

func (h *Host) startInit(spec bootSpec) error {
	encoded, err := json.Marshal(spec)
	if err != nil {
		return err
	}
	cmd, lifeline, err := helper(roleBoot, string(encoded))
	if err != nil {
		return err
	}
	var complaint bytes.Buffer
	cmd.Stderr = &complaint
	cmd.SysProcAttr.Cloneflags = unix.CLONE_NEWNET | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWUTS |
		unix.CLONE_NEWIPC
	echo, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	// A booted init echoes its input.
	if _, err = lifeline.Write([]byte{0}); err == nil {
		_, err = io.ReadFull(echo, make([]byte, 1))
	}
	if err != nil {
		err = cmd.Wait()
		return fmt.Errorf("init: %w: %s", err, &complaint)
	}
	h.init, h.lifeline = cmd, lifeline
	return nil
}

// powerOff ends init, and with it every process on the host. The janitor does
// the waiting, since it can thaw processes that are frozen.
func (h *Host) powerOff() error {
	err := errors.Join(h.lifeline.Close(), h.namespaces.close())
	go func() { _ = h.init.Wait() }() // only to reap it
	return err
}
