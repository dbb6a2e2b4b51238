package lab

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// Disk is a file system of a host's own, on a loop device that goes with the host.
type Disk struct {
	host       *Host
	image, dir string
	device     string
}

// MountDisk puts an empty ext4 of this many MiB at dir.
func (h *Host) MountDisk(dir string, mebibytes int) Disk {
	h.t.Helper()
	image := h.Run("mktemp", "/opt/disk.XXXXXX")
	h.Run("truncate", "-s", fmt.Sprint(mebibytes, "M"), image)
	h.Run("mkfs.ext4", "-q", "-m", "0", "-E", "lazy_itable_init=0,lazy_journal_init=0", image)
	return Disk{host: h, image: image, dir: dir}.mount()
}

func (d Disk) mount() Disk {
	d.host.t.Helper()
	d.host.Run("mkdir", "-p", d.dir)
	d.host.Run("mount", "-o", "loop,errors=remount-ro", d.image, d.dir)
	d.device = d.host.Run("mountpoint", "-d", d.dir)
	return d
}

// Fail has the kernel stop all writes to the disk, as it does after an error.
func (d Disk) Fail() {
	d.host.t.Helper()
	path, err := filepath.EvalSymlinks("/sys/dev/block/" + d.device)
	must(d.host.t, "find the disk", err)
	must(d.host.t, "fail the disk", writeControl("/sys/fs/ext4/"+filepath.Base(path), "trigger_fs_error",
		"a test's own disk"))
}

// Recover checks the disk and mounts it, as a boot does. It follows Reboot.
func (d Disk) Recover() Disk {
	d.host.t.Helper()
	// The kernel lets go of the old mount in its own time.
	Eventually(d.host.t, "the loop device to go", func() error {
		if backing, _ := os.ReadFile("/sys/dev/block/" + d.device +
			"/loop/backing_file"); strings.Contains(string(backing), filepath.Base(d.image)) {
			return errors.New("it is in use")
		}
		return nil
	})
	const corrected = 1
	if result := d.host.TryRun("fsck.ext4", "-p", d.image); result.Code != corrected {
		must(d.host.t, "check the disk", result.Err)
	}
	return d.mount()
}

// Written counts the bytes that have reached the device, the file system's journal included.
func (d Disk) Written() int64 {
	d.host.t.Helper()
	const sectorsWritten, sectorBytes = 6, 512
	stat, err := os.ReadFile("/sys/dev/block/" + d.device + "/stat")
	must(d.host.t, "read the disk's counters", err)
	sectors, err := strconv.ParseInt(strings.Fields(string(stat))[sectorsWritten], 10, 64)
	must(d.host.t, "read the disk's counters", err)
	return sectors * sectorBytes
}

// Throttle limits the writes of the host's own processes to the disk. Zero lifts the limit.
func (d Disk) Throttle(bytesPerSecond int) {
	d.host.t.Helper()
	c := d.host.controller("blkio")
	file, rule := "blkio.throttle.write_bps_device", fmt.Sprint(d.device, " ", bytesPerSecond)
	if c.unified() {
		file, rule = "io.max", d.device+" wbps="+cmp.Or(strings.TrimLeft(strconv.Itoa(bytesPerSecond), "0"), "max")
	}
	must(d.host.t, "throttle the disk", writeControl(c.Dir, file, rule))
}
