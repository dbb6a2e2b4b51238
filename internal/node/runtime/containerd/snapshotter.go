package containerd

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/containerd/containerd/v2/plugins/snapshots/overlay/overlayutils"
)

func (d *Daemon) chooseSnapshotter() {
	agent := &d.node.AgentConfig
	root := filepath.Join(d.node.Containerd.Root, "io.containerd.snapshotter.v1.overlayfs")
	inUse, _ := os.ReadDir(filepath.Join(root, "snapshots"))
	if agent.Snapshotter != "overlayfs" || len(inUse) > 0 {
		return
	}
	// A full disk says nothing about overlayfs, and copies would fill it further.
	if err := overlayutils.Supported(root); err != nil && !strings.Contains(err.Error(), syscall.ENOSPC.Error()) {
		agent.Snapshotter = "native"
		d.log.Warn(fmt.Sprintf("overlayfs does not work in %s (%v): "+
			"using the native snapshotter, which copies each image for each container. "+
			"To avoid that, put the data directory on ext4 or xfs", d.node.Containerd.Root, err))
	}
}
