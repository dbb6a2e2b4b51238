package install

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"knarr/internal/atomicfile"
	"knarr/internal/home"
	"knarr/internal/installed"
	"knarr/internal/options"
	"knarr/internal/rootless"
)

// UninstallForUser removes what ForUser has made. Its pods end with it.
func UninstallForUser(ctx context.Context, out io.Writer, purge, dryRun bool) error {
	var doomed, emptied []string
	hasUnit := atomicfile.Exists(home.Unit())
	if hasUnit {
		doomed = []string{home.Unit(), home.Binary()}
	}
	if purge {
		cfg, err := options.LoadRootless()
		if err != nil {
			return fmt.Errorf("the data directory is not certain, so nothing was removed: %w", err)
		}
		doomed = slices.Concat(doomed, userData(cfg), []string{home.ConfigDir()})
		emptied = []string{filepath.Join(cfg.Node.DataDir, "data"), installed.StorageDir(&cfg.Node), home.DataDir()}
	}
	if dryRun {
		fmt.Fprintln(out, "would stop the service, and remove", strings.Join(doomed, " "))
		return nil
	}
	if hasUnit {
		if err := userSystemctl(ctx, "disable", "--now", "knarr"); err != nil {
			return err
		}
	}
	if err := rootless.CheckStopped(); err != nil {
		return err
	}
	fmt.Fprintln(out, "remove", strings.Join(doomed, " "))
	// Pods' files belong to the user's subordinate ids.
	if output, err := exec.CommandContext(ctx, "rootlesskit", append([]string{"rm", "-rf", "--"}, doomed...)...).CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, output)
	}
	for _, dir := range emptied {
		os.Remove(dir)
	}
	return userSystemctl(ctx, "daemon-reload")
}

// userData spares whatever else is in the data directory, which may be the user's home.
func userData(cfg *options.Config) (paths []string) {
	node := &cfg.Node
	if installed.Owns(node, "server") {
		paths = append(paths, cfg.Control.ServerDir(), cfg.Control.KubeConfigOutput)
	}
	if installed.Owns(node, "agent") {
		paths = append(append(paths, node.AgentDir()), installed.WorkingData(node)...)
		entries, _ := os.ReadDir(installed.StorageDir(node))
		for _, entry := range entries {
			if strings.HasPrefix(entry.Name(), "pvc-") {
				paths = append(paths, filepath.Join(installed.StorageDir(node), entry.Name()))
			}
		}
	}
	return paths
}
