package lab

import (
	"fmt"
	"os"
	"path/filepath"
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
	const script = `image=$(mktemp /opt/disk.XXXXXX); truncate -s "$2"M "$image"; mkfs.ext4 -q -m 0 "$image"
		mkdir -p "$1"; mount -o loop "$image" "$1"; mountpoint -d "$1"`
	return Disk{h, h.Run("sh", "-ec", script, "sh", dir, fmt.Sprint(mebibytes))}
}

// Throttle limits the writes of the host's own processes to the disk.
func (d Disk) Throttle(bytesPerSecond int) {
	d.host.t.Helper()
	for _, c := range d.host.cgroups {
		file, rule := "blkio.throttle.write_bps_device", fmt.Sprint(d.device, " ", bytesPerSecond)
		if c.unified() {
			file, rule = "io.max", fmt.Sprint(d.device, " wbps=", bytesPerSecond)
		}
		if c.unified() || strings.Contains(c.Controllers, "blkio") {
			must(d.host.t, "throttle the disk", os.WriteFile(filepath.Join(c.Dir, file), []byte(rule), 0))
			return
		}
	}
	d.host.t.Fatalf("this machine has no cgroup controller for block devices")
}
