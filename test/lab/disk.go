package lab

import (
	"fmt"
	"os"
	"strconv"
	"strings"
)

// Disk is a file system of a host's own, on a loop device that goes with the host.
type Disk struct {
	host   *Host
	device string
}

// MountDisk puts an empty ext4 of this many MiB at dir.
func (h *Host) MountDisk(dir string, mebibytes int) Disk {
	h.t.Helper()
	const script = `image=$(mktemp /opt/disk.XXXXXX); truncate -s "$2"M "$image"; mkfs.ext4 -q -m 0 -E lazy_itable_init=0,lazy_journal_init=0 "$image"
		mkdir -p "$1"; mount -o loop "$image" "$1"; mountpoint -d "$1"`
	return Disk{h, h.Run("sh", "-ec", script, "sh", dir, fmt.Sprint(mebibytes))}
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

// Throttle limits the writes of the host's own processes to the disk.
func (d Disk) Throttle(bytesPerSecond int) {
	d.host.t.Helper()
	c := d.host.controller("blkio")
	file, rule := "blkio.throttle.write_bps_device", fmt.Sprint(d.device, " ", bytesPerSecond)
	if c.unified() {
		file, rule = "io.max", fmt.Sprint(d.device, " wbps=", bytesPerSecond)
	}
	must(d.host.t, "throttle the disk", writeControl(c.Dir, file, rule))
}
