package teardown

import (
	"errors"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"knarr/internal/base/atomicfile"
	"knarr/internal/node/daemonargs"
)

// unmount takes down what containerd and, if knarr is alone, the kubelet have mounted.
func (t *Teardown) unmount(pods podTraces, alone bool) {
	kubelet := atomicfile.RealPath(daemonargs.KubeletRoot(&t.Config.Node.AgentConfig))
	containerd := t.Config.Node.Containerd
	dirs := []string{atomicfile.RealPath(containerd.State), atomicfile.RealPath(containerd.Root) + "/tmpmounts"}
	if alone {
		dirs = append(dirs, kubelet+"/pods", kubelet+"/plugins")
	}
	all, err := mountinfo.GetMounts(nil)
	if err != nil {
		t.errs = append(t.errs, err)
	}
	mounts := slices.DeleteFunc(slices.Clone(all), func(m *mountinfo.Info) bool {
		// The kubelet binds its directory onto itself where that is not shared.
		onItself := alone && m.Mountpoint == kubelet && isBoundOntoItself(m, all)
		inDirs := slices.ContainsFunc(dirs, func(dir string) bool { return isBelow(m.Mountpoint, dir) })
		return !onItself && !inDirs && !slices.Contains(pods.namespaces, m.Mountpoint)
	})
	for _, m := range mounts {
		if !t.DryRun {
			// Otherwise the unmounts below a bound host directory would spread to the host.
			_ = unix.Mount("", m.Mountpoint, "", unix.MS_PRIVATE, "")
		}
	}
	for _, m := range slices.Backward(mounts) {
		t.unmounted[m.Mountpoint] = t.DryRun
		t.step("unmount", m.Mountpoint, func() error {
			// It is gone already if it was a copy of one that was unmounted before.
			if err := unix.Unmount(m.Mountpoint, unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW); !errors.Is(err, unix.EINVAL) {
				return err
			}
			return nil
		})
	}
}

func isBoundOntoItself(m *mountinfo.Info, all []*mountinfo.Info) bool {
	return m.Root != "/" && slices.ContainsFunc(all, func(parent *mountinfo.Info) bool {
		return parent.ID == m.Parent && parent.Major == m.Major && parent.Minor == m.Minor &&
			filepath.Join(parent.Root, strings.TrimPrefix(m.Mountpoint, parent.Mountpoint)) == m.Root
	})
}
