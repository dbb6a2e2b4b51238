package status

import (
	"fmt"

	"golang.org/x/sys/unix"

	"knarr/internal/host"
	"knarr/internal/node/daemonargs"
)

const freeSpaceStep = "free some space: the node takes pods again within a minute"

// nodeDisks looks for itself, since a full disk may keep the Node's own report from being stored.
func (s *survey) nodeDisks() {
	const leastBytes, leastInodes = 16 << 20, 100
	cfg := s.InUse()
	if cfg.Control.DisableAgent {
		return
	}
	for _, dir := range []string{cfg.Node.Containerd.Root, daemonargs.KubeletRoot(&cfg.Node.AgentConfig)} {
		if free, total, err := host.DiskSpace(dir); err == nil && total > 0 && free < leastBytes {
			s.Fail("disk", fmt.Sprintf("the disk of %s is full (%s free), so pods are evicted and new ones do not start", dir, host.FormatSize(free)), freeSpaceStep)
			return
		}
		// A file system with no fixed number of inodes reports none at all.
		var disk unix.Statfs_t
		if unix.Statfs(dir, &disk) == nil && disk.Files > 0 && disk.Ffree < leastInodes {
			s.Fail("disk", "the disk of "+dir+" has run out of inodes, so new pods do not start", "delete files that you do not need; du --inodes -x finds them")
			return
		}
	}
}
