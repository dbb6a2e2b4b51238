package podrepair

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/moby/sys/mountinfo"

	"knarr/internal/base/atomicfile"
)

// podFiles judges what the kubelet has set up in its pods directory. The kubelet does that
// once, and the runtime puts an empty directory in place of whatever has gone since.
type podFiles struct {
	dir string
	// listMounts returns the mounts below dir.
	listMounts func() ([]mount, error)

	mu sync.Mutex
	// mounted holds the present mount points, and everMounted the kubelet's volumes among the present and former ones.
	mounted, everMounted map[string]bool
}

// mount has a path that is relative to the pods directory.
type mount struct{ path, fsType string }

// isVolume is false for what a pod has mounted itself, as a FUSE sidecar does, and may unmount.
// A volume is at UID/volumes/PLUGIN/NAME, with one more element for CSI.
func (m mount) isVolume() bool {
	parts := strings.Split(m.path, "/")
	if len(parts) < 4 || parts[1] != "volumes" {
		return false
	}
	switch parts[2] {
	case "kubernetes.io~csi":
		return len(parts) == 5
	case "kubernetes.io~empty-dir":
		return len(parts) == 4 && (m.fsType == "tmpfs" || m.fsType == "hugetlbfs")
	}
	return len(parts) == 4
}

func newPodFiles(kubeletRoot string) *podFiles {
	dir := filepath.Join(kubeletRoot, "pods")
	listMounts := func() ([]mount, error) { return mountsBelow(dir) }
	return &podFiles{dir: dir, everMounted: map[string]bool{}, listMounts: listMounts}
}

func mountsBelow(dir string) (found []mount, err error) {
	dir = atomicfile.RealPath(dir)
	mounts, err := mountinfo.GetMounts(mountinfo.PrefixFilter(dir))
	for _, info := range mounts {
		found = append(found, mount{strings.TrimPrefix(info.Mountpoint, dir+"/"), info.FSType})
	}
	return found, err
}

// refresh reads the mount table, and forgets the pods that have gone.
func (f *podFiles) refresh() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	mounts, err := f.listMounts()
	if err != nil {
		return err
	}
	f.mounted = map[string]bool{}
	for _, m := range mounts {
		f.mounted[m.path] = true
		if m.isVolume() {
			f.everMounted[m.path] = true
		}
	}
	maps.DeleteFunc(f.everMounted, func(path string, _ bool) bool {
		pod, _, _ := strings.Cut(path, "/")
		return !f.mounted[path] && !atomicfile.Exists(filepath.Join(f.dir, pod))
	})
	return nil
}

// check names the first of a container's host paths that is no longer what the kubelet made.
func (f *podFiles) check(podUID string, hostPaths []string) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, hostPath := range hostPaths {
		inPod, ours := strings.CutPrefix(hostPath, filepath.Join(f.dir, podUID)+"/")
		if !ours {
			continue
		}
		paths := []string{podUID + "/" + inPod}
		if parts := strings.Split(inPod, "/"); parts[0] == "volume-subpaths" && len(parts) > 1 {
			// A subPath is mounted anew for each container, from whatever is in its volume's place.
			paths = f.mountsOfVolume(podUID, parts[1])
		}
		for _, path := range paths {
			// The table comes first, since a look at a dead NFS server's mount would hang.
			switch full := filepath.Join(f.dir, path); {
			case f.mounted[path]:
			case !atomicfile.Exists(full):
				return fmt.Errorf("something deleted %s", full)
			case f.everMounted[path] || isAlwaysMounted(path):
				return fmt.Errorf("something unmounted %s", full)
			}
		}
	}
	return nil
}

func (f *podFiles) mountsOfVolume(podUID, name string) (paths []string) {
	for path := range f.everMounted {
		if parts := strings.Split(path, "/"); parts[0] == podUID && parts[3] == name {
			paths = append(paths, path)
		}
	}
	return paths
}

// isAlwaysMounted leaves out emptyDir, ConfigMap and CSI volumes, which may be plain directories.
func isAlwaysMounted(path string) bool {
	plugins := []string{"local-volume", "nfs", "iscsi", "fc", "secret", "projected", "downward-api"}
	parts := strings.Split(path, "/")
	return len(parts) == 4 && parts[1] == "volumes" &&
		slices.Contains(plugins, strings.TrimPrefix(parts[2], "kubernetes.io~"))
}
