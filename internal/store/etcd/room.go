package etcd

import (
	"context"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"knarr/internal/base/retry"
	"knarr/internal/host"
	"knarr/internal/store/datastore"
)

// leastRoom is more than containerd's reserve, which is not meant for etcd.
const leastRoom = 16 << 20

// AwaitRoom waits out a full disk. etcd would exit at its first write, again and again,
// and the growing pause between its restarts would delay its return.
func (m Member) AwaitRoom(ctx context.Context) error {
	dir := datastore.EtcdDir(m.Control)
	return retry.Until(ctx, m.Log, "disk space", func() error {
		// etcd reports other faults itself.
		if host.IsFull(tryRoom(dir)) {
			return fmt.Errorf("etcd starts once %s are free on the disk of %s", host.FormatSize(leastRoom), dir)
		}
		return nil
	})
}

// tryRoom takes the room for a moment. statfs cannot tell, since ext4 counts
// as free up to 16 MiB that not even root may use.
func tryRoom(dir string) error {
	file, err := os.OpenFile(dir, os.O_WRONLY|unix.O_TMPFILE, 0o600)
	if err != nil {
		return err
	}
	defer file.Close()
	return unix.Fallocate(int(file.Fd()), 0, 0, leastRoom)
}
