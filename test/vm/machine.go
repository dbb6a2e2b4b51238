package vm

import (
	"archive/tar"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/rpc"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// IP is the address of a machine's eth0.
const IP = "10.0.2.15"

// Patience limits a boot, a shutdown, and the silence of a command.
const Patience = 10 * time.Minute

// transferDisk carries large files in, for which the serial port is too slow.
const transferDisk = "transfer"

// Machine is a virtual machine with a disk of its own. It is removed when the
// test ends.
type Machine struct {
	t testing.TB
	*hardware
}

// hardware is what the views of a machine from several tests share.
type hardware struct {
	image, dir string
	qemu       *os.Process
	off        chan struct{}
	guest      *rpc.Client
	apiAddress string
}

// Boot starts a machine on a fresh copy of the image, and waits until it takes
// commands.
func Boot(t testing.TB) *Machine {
	t.Helper()
	image := os.Getenv("KNARR_TEST_VM_IMAGE")
	if image == "" {
		t.Fatal("no image to boot: use `make test-vm`, or set KNARR_TEST_VM_IMAGE to what scripts/vm-image.sh prints")
	}
	// Not /tmp, which is often a small tmpfs.
	dir, err := os.MkdirTemp("/var/tmp", "knarr-vm-")
	m := &Machine{t: t, hardware: &hardware{image: image, dir: dir}}
	m.must("make a directory", err)
	t.Cleanup(func() {
		m.Kill()
		m.must("remove the disks", os.RemoveAll(dir))
	})
	m.must("make the disks", m.makeDisks())
	m.PowerOn()
	return m
}

// For returns the same machine reporting to another test, such as a subtest.
func (m *Machine) For(t testing.TB) *Machine { return &Machine{t: t, hardware: m.hardware} }

// PowerOn boots a machine that was killed.
func (m *Machine) PowerOn() {
	m.t.Helper()
	m.must("start qemu", m.startQEMU())
	m.Run("true")
}

// Reboot shuts the machine down in good order and boots it again.
func (m *Machine) Reboot() {
	m.t.Helper()
	// The shutdown may end the guest before it answers.
	result := m.TryRun("systemctl", "reboot")
	select {
	case <-m.off:
	case <-time.After(Patience):
		m.must("shut down", errors.Join(fmt.Errorf("still running after %s", Patience), result.Err))
	}
	m.PowerOn()
}

// Kill cuts the power, which loses whatever has not reached the disk.
func (m *Machine) Kill() {
	if m.qemu != nil {
		_ = m.qemu.Kill() // it may be off already
		<-m.off
	}
}

// APIAddress is on the real machine's loopback, and leads to port 6443. It changes at each boot.
func (m *Machine) APIAddress() string { return m.apiAddress }

// Console returns what the kernel, systemd and qemu have printed.
func (m *Machine) Console() string {
	text, _ := os.ReadFile(filepath.Join(m.dir, "console")) // absent until the first boot
	return string(text)
}

func (m *Machine) must(action string, err error) {
	m.t.Helper()
	if err != nil {
		lines := strings.Split(m.Console(), "\n")
		m.t.Fatalf("%s: %v\nThe console ends:\n%s", action, err, strings.Join(lines[max(0, len(lines)-20):], "\n"))
	}
}

// makeDisks makes the root disk, which holds only what differs from the image,
// and the archive from which the image unpacks the guest.
func (h *hardware) makeDisks() error {
	create := exec.Command("qemu-img", "create", "-f", "qcow2", "-F", "raw", "-b", filepath.Join(h.image, "disk"),
		filepath.Join(h.dir, "root"))
	if complaint, err := create.CombinedOutput(); err != nil {
		return fmt.Errorf("qemu-img: %w: %s", err, complaint)
	}
	self, err := os.ReadFile("/proc/self/exe")
	if err != nil {
		return err
	}
	var disk bytes.Buffer
	archive := tar.NewWriter(&disk)
	if err := archive.WriteHeader(&tar.Header{Name: filepath.Base(guestPath), Mode: 0o755,
		Size: int64(len(self))}); err != nil {
		return err
	}
	_, err = archive.Write(self)
	transfer := filepath.Join(h.dir, transferDisk)
	return errors.Join(err, archive.Close(), os.WriteFile(transfer, nil, 0o600), os.Truncate(transfer, 1<<30),
		os.WriteFile(filepath.Join(h.dir, "guest"), disk.Bytes(), 0o600))
}

func (h *hardware) startQEMU() error {
	console, err := os.OpenFile(filepath.Join(h.dir, "console"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer console.Close()
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	ours, theirs := os.NewFile(uintptr(pair[0]), portName), os.NewFile(uintptr(pair[1]), portName)
	defer theirs.Close()

	// qemu takes no listening socket, so a port is found and freed for it.
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	h.apiAddress = free.Addr().String()
	free.Close()

	cmd := exec.Command("qemu-system-x86_64", h.qemuArgs()...)
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = h.dir, console, console, []*os.File{theirs}
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	started, off := make(chan error), make(chan struct{})
	go func() {
		defer close(off)
		defer ours.Close()
		// The parent-death signal follows the thread that forked, not the process.
		runtime.LockOSThread()
		started <- cmd.Start()
		_ = cmd.Wait() // the console says why it ended
	}()
	if err := <-started; err != nil {
		return err
	}
	h.qemu, h.off, h.guest = cmd.Process, off, rpc.NewClient(ours)
	return nil
}

func (h *hardware) qemuArgs() []string {
	return []string{
		// KVM is not the default, since a nested one may open and then hang.
		"-accel", cmp.Or(os.Getenv("KNARR_TEST_VM_ACCEL"), "tcg,thread=multi"), "-cpu", "max", "-smp", "2", "-m", "4G",
		"-nodefaults", "-display", "none", "-serial", "stdio", "-no-reboot",
		"-kernel", filepath.Join(h.image, "kernel"), "-initrd", filepath.Join(h.image, "initrd"),
		"-append", "root=/dev/vda rw console=ttyS0 net.ifnames=0 panic=-1 mitigations=off quiet systemd.show_status=yes",
		// Unsafe only against a crash of the real machine, which ends the test anyway.
		"-drive", "file=root,format=qcow2,if=virtio,cache=unsafe",
		"-drive", "file=guest,format=raw,if=virtio,readonly=on",
		"-drive", "file=" + transferDisk + ",format=raw,if=virtio,readonly=on",
		"-nic", "user,restrict=on,model=virtio-net-pci,hostfwd=tcp:" + h.apiAddress + "-" + IP + ":6443",
		"-device", "virtio-rng-pci",
		"-device", "virtio-serial-pci", "-chardev", "socket,id=guest,fd=3",
		"-device", "virtserialport,chardev=guest,name=" + portName,
	}
}
