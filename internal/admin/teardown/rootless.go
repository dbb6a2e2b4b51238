package teardown

import (
	"context"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"knarr/internal/admin/installed"
	"knarr/internal/admin/service"
	"knarr/internal/base/atomicfile"
	"knarr/internal/controlplane/credentials"
	"knarr/internal/daemon/rootless"
	"knarr/internal/host/datadir"
	"knarr/internal/options"
)

// UninstallRootless removes the calling user's rootless knarr. Its pods end with it.
func UninstallRootless(ctx context.Context, out io.Writer, purge, dryRun bool) error {
	var doomed, emptied []string
	var kubeconfigs []credentials.KubeconfigRemoval
	var unit service.User
	hasUnit := atomicfile.CheckPlain(datadir.UserUnit()) == nil && installed.HasMark(datadir.UserUnit())
	if hasUnit {
		doomed = append(doomed, datadir.UserUnit())
	}
	if hasUnit && installed.IsKnarr(datadir.UserBinary()) {
		doomed = append(doomed, datadir.UserBinary())
	}
	if purge {
		cfg, err := options.LoadRootless()
		if err != nil {
			return fmt.Errorf("the data directory is not certain, so nothing was removed: %w", err)
		}
		links := installed.Links(cfg.Control.ServerDir(), cfg.Node.AgentDir(), datadir.UserConfigDir())
		spared := append(installed.UserPaths(cfg), links...)
		for _, path := range append(userData(cfg), datadir.UserConfigDir()) {
			// What cannot be listed stays.
			paths, _ := except(path, spared)
			doomed = append(doomed, paths...)
		}
		if installed.Owns(&cfg.Node, "server") {
			kubeconfigs = credentials.AdminKubeconfigOf(&cfg.Control).Removals()
		}
		_, parents := installed.Volumes(cfg)
		data := filepath.Join(cfg.Node.DataDir, "data")
		emptied = append(parents, filepath.Join(data, "cni"), data, datadir.UserDataDir())
	}
	if dryRun {
		for _, step := range kubeconfigs {
			fmt.Fprintln(out, "would", step.Verb, step.What)
		}
		fmt.Fprintln(out, "would stop the service, and remove", strings.Join(doomed, " "))
		return nil
	}
	if hasUnit {
		if err := unit.Disable(ctx); err != nil {
			return err
		}
	}
	if err := rootless.CheckStopped(); err != nil {
		return err
	}
	for _, step := range kubeconfigs {
		fmt.Fprintln(out, step.Verb, step.What)
		if err := step.Do(); err != nil {
			return err
		}
	}
	fmt.Fprintln(out, "remove", strings.Join(doomed, " "))
	// Pods' files belong to the user's subordinate ids.
	remove := append([]string{"rm", "-rf", "--one-file-system", "--"}, doomed...)
	if output, err := exec.CommandContext(ctx, "rootlesskit", remove...).CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, output)
	}
	for _, dir := range emptied {
		// Unlike os.Remove, this leaves a file or a link of that name.
		_ = syscall.Rmdir(dir)
	}
	return unit.Reload(ctx)
}

// userData spares whatever else is in the data directory, which may be the user's home.
func userData(cfg *options.Config) (paths []string) {
	node := &cfg.Node
	if installed.Owns(node, "server") {
		paths = append(paths, cfg.Control.ServerDir())
	}
	if installed.Owns(node, "agent") {
		volumes, _ := installed.Volumes(cfg)
		paths = slices.Concat(paths, []string{node.AgentDir()}, datadir.WorkingData(node.DataDir), volumes)
	}
	return paths
}
