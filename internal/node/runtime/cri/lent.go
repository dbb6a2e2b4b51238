package cri

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"knarr/internal/base/atomicfile"
	"knarr/pkg/daemons/config"
)

// lentFile lists what knarr has put in an external runtime's directories.
func lentFile(node *config.Node) string {
	return filepath.Join(node.AgentDir(), "etc", "lent-to-runtime.json")
}

// Lent returns the paths that knarr has put in an external runtime's directories.
func Lent(node *config.Node) (paths []string) {
	// With no list, nothing is taken back.
	paths, _ = atomicfile.ReadJSON[[]string](lentFile(node))
	return paths
}

// IsStillLent reports whether a path from Lent is still knarr's. Another plugin may have been installed over it.
func IsStillLent(path, confFile string) bool {
	target, _ := os.Readlink(path)
	name := filepath.Base(path)
	return name == confFile || strings.HasSuffix(target, filepath.Join("/data", "cni", name))
}

// Lend links the bundled CNI plugins that the runtime lacks, and notes them with the
// network's configuration file. It takes back whatever is no longer needed.
func Lend(node *config.Node, confFile string) error {
	earlier, own := Lent(node), filepath.Join(node.DataDir, "data", "cni")
	links := map[string]string{}
	var lent []string
	if agent := node.AgentConfig; node.HasExternalRuntime() && agent.CNIPlugin {
		if err := checkComesFirst(agent.CNIConfDir, confFile, earlier); err != nil {
			return err
		}
		lent = append(lent, filepath.Join(agent.CNIConfDir, confFile))
		plugins, err := os.ReadDir(own)
		if err != nil {
			return err
		}
		for _, plugin := range plugins {
			path, target := filepath.Join(agent.CNIBinDir, plugin.Name()), filepath.Join(own, plugin.Name())
			if present, _ := os.Readlink(path); present == target || !atomicfile.Exists(path) {
				lent, links[path] = append(lent, path), target
			}
		}
	}
	if len(earlier)+len(lent) == 0 {
		return nil
	}
	for _, path := range earlier {
		if !slices.Contains(lent, path) && IsStillLent(path, confFile) {
			os.Remove(path)
		}
	}
	err := atomicfile.WriteJSON(lentFile(node), lent)
	for path, target := range links {
		err = errors.Join(err, atomicfile.Symlink(target, path))
	}
	return err
}

// checkComesFirst matters since a runtime uses only the first network in name order.
func checkComesFirst(dir, confFile string, lent []string) error {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		isNetwork := slices.Contains([]string{".conf", ".conflist", ".json"}, filepath.Ext(path))
		if isNetwork && entry.Name() <= confFile && !slices.Contains(lent, path) {
			return fmt.Errorf("the runtime would give pods the network in %s, and not the cluster's: "+
				"move that file away, or use --flannel-backend=none", path)
		}
	}
	return nil
}
