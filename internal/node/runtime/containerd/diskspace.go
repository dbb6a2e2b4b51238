package containerd

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"knarr/internal/base/atomicfile"
	"knarr/internal/base/retry"
	"knarr/internal/host"
)

const (
	// reserveBytes are set aside for the daemon's records. Without them it can neither start
	// nor end a container on a full disk, so the kubelet could not free space by eviction.
	reserveBytes = 8 << 20
	// minFreeBytes hold a block for each of 256 containers.
	minFreeBytes = 1 << 20
)

func (d *Daemon) reserveFile() string { return filepath.Join(d.node.Containerd.Root, "knarr-reserve") }

func (d *Daemon) releaseReserve() { os.Remove(d.reserveFile()) }

// keepReserve takes the reserve only from a disk that can spare it.
func (d *Daemon) keepReserve() {
	path := d.reserveFile()
	if atomicfile.Exists(path) {
		return
	}
	if free, _, err := host.DiskSpace(path); err != nil || free <= 8*reserveBytes {
		return
	}
	if err := allocate(path, reserveBytes); err != nil {
		d.releaseReserve()
	}
}

// checkDiskSpace fails only for lack of space. It allocates, since free blocks say nothing
// of inodes and quotas.
func (d *Daemon) checkDiskSpace() error {
	probe := filepath.Join(d.node.Containerd.Root, "knarr-probe")
	defer os.Remove(probe)
	if err := allocate(probe, minFreeBytes); host.IsFull(err) {
		return err
	}
	return nil
}

// awaitDiskSpace holds the daemon back while it would lose sight of containers that run.
func (d *Daemon) awaitDiskSpace(ctx context.Context) error {
	if d.checkDiskSpace() == nil {
		return nil
	}
	d.releaseReserve()
	if tasks, _ := os.ReadDir(d.tasksDir()); len(tasks) == 0 {
		return nil
	}
	return retry.Until(ctx, d.log, "disk space", func() error {
		if err := d.checkDiskSpace(); err != nil {
			return fmt.Errorf("no pod can start or stop until you free some on the disk of %s (%w)",
				d.node.Containerd.Root, err)
		}
		return nil
	})
}

func allocate(path string, size int64) error {
	file, err := os.OpenFile(path, os.O_CREATE|os.O_WRONLY|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := unix.Fallocate(int(file.Fd()), 0, 0, size); !errors.Is(err, unix.EOPNOTSUPP) {
		return err
	}
	// A file system that compresses would store no zeros.
	if _, err := io.CopyN(file, rand.Reader, size); err != nil {
		return err
	}
	return file.Sync()
}
