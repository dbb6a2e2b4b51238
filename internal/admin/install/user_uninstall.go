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
	"syscall"

	"knarr/internal/admin/installed"
	"knarr/internal/controlplane/credentials"
	"knarr/internal/daemon/rootless"
	"knarr/internal/host/datadir"
	"knarr/internal/options"
)

// UninstallForUser removes what ForUser has made. Its pods end with it.
func UninstallForUser(ctx context.Context, out io.Writer, purge, dryRun bool) error {
	var doomed, emptied []string
	var kubeconfigs []credentials.KubeconfigRemoval
	hasUnit := hasUserUnit()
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
		spared := slices.Concat(installed.Precious(cfg), installed.Links(cfg.Control.ServerDir(), cfg.Node.AgentDir(), datadir.UserConfigDir()))
		for _, path := range append(userData(cfg), datadir.UserConfigDir()) {
			doomed = append(doomed, except(path, spared)...)
		}
		if installed.Owns(&cfg.Node, "server") {
			kubeconfigs = credentials.AdminKubeconfigOf(&cfg.Control).Removals()
		}
		_, parents := installed.Volumes(cfg)
		emptied = append(parents, filepath.Join(cfg.Node.DataDir, "data", "cni"), filepath.Join(cfg.Node.DataDir, "data"), datadir.UserDataDir())
	}
	if dryRun {
		for _, step := range kubeconfigs {
			fmt.Fprintln(out, "would", step.Verb, step.What)
		}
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
	for _, step := range kubeconfigs {
		fmt.Fprintln(out, step.Verb, step.What)
		if err := step.Do(); err != nil {
			return err
		}
	}
	fmt.Fprintln(out, "remove", strings.Join(doomed, " "))
	// Pods' files belong to the user's subordinate ids.
	if output, err := exec.CommandContext(ctx, "rootlesskit", append([]string{"rm", "-rf", "--one-file-system", "--"}, doomed...)...).CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, output)
	}
	for _, dir := range emptied {
		// Unlike os.Remove, this leaves a file or a link of that name.
		_ = syscall.Rmdir(dir)
	}
	return userSystemctl(ctx, "daemon-reload")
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

// except lists what to remove so that path goes but for the spared paths in it.
func except(path string, spared []string) (paths []string) {
	if slices.Contains(spared, path) {
		return nil
	}
	if !slices.ContainsFunc(spared, func(other string) bool { return strings.HasPrefix(other, path+"/") }) {
		return []string{path}
	}
	entries, _ := os.ReadDir(path)
	for _, entry := range entries {
		paths = append(paths, except(filepath.Join(path, entry.Name()), spared)...)
	}
	return paths
}
