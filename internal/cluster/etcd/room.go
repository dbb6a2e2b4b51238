package etcd

import (
	"context"
	"fmt"

	"golang.org/x/sys/unix"

	"knarr/internal/cluster/datastore"
	"knarr/internal/finding"
	"knarr/internal/retry"
)

// leastRoom is more than containerd's reserve, which is not meant for etcd.
const leastRoom = 16 << 20

// AwaitRoom waits out a full disk. etcd would exit at its first write, again and again,
// and the growing pause between its restarts would delay its return.
func (m Member) AwaitRoom(ctx context.Context) error {
	dir := datastore.EtcdDir(m.Control)
	return retry.Until(ctx, m.Log, "disk space", func() error {
		var disk unix.Statfs_t
		// Bfree counts the blocks that only root may use. etcd reports other faults itself.
		if unix.Statfs(dir, &disk) == nil && disk.Blocks > 0 && int64(disk.Bfree)*disk.Bsize < leastRoom {
			return fmt.Errorf("etcd starts once %s are free on the disk of %s", finding.Size(leastRoom), dir)
		}
		return nil
	})
}
