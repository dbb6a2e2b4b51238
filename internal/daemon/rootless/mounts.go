package rootless

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"knarr/internal/base/atomicfile"
	"knarr/internal/host/datadir"
	"knarr/pkg/daemons/config"
)

// MountUserDirs points the paths that knarr and the kubelet write to at the user's own
// directories. It first removes the links to the host's that rootlesskit has put there.
func MountUserDirs(node *config.Node) error {
	for _, path := range []string{
		"/etc/rancher", "/etc/cni", "/var/lib/cni", node.AgentConfig.RootDir, datadir.RunDir,
		"/run/k3s", "/run/containerd", "/run/flannel", "/run/netns",
		"/run/nri", "/run/mount", "/run/xtables.lock", "/run/systemd",
	} {
		if err := atomicfile.Remove(path); err != nil {
			return err
		}
	}
	own := filepath.Join(node.DataDir, "data", "rootless")
	for path, source := range map[string]string{
		filepath.Dir(config.DefaultConfigFile): datadir.UserConfigDir(),
		node.AgentConfig.NodeConfigPath:        filepath.Join(own, "node"),
		node.AgentConfig.RootDir:               filepath.Join(own, "kubelet"),
		"/var/log":                             filepath.Join(own, "log"),
	} {
		err := errors.Join(os.MkdirAll(source, 0o700), os.MkdirAll(path, 0o755))
		if err := cmp.Or(err, unix.Mount(source, path, "", unix.MS_BIND, "")); err != nil {
			return fmt.Errorf("put %s at %s: %w", source, path, err)
		}
	}
	// As under systemd. The host's mounts are masters, so nothing spreads to them.
	return unix.Mount("", "/", "", unix.MS_REC|unix.MS_SHARED, "")
}
