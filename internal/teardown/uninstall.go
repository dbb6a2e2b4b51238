package teardown

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"knarr/internal/installed"
	"knarr/internal/node/cri"
	"knarr/internal/node/flannel"
	"knarr/pkg/daemons/config"
)

// Uninstall does KillAll and removes the service and the programs. Without purge
// it keeps all that a reinstall needs to be the same node of the same cluster.
func (t *Teardown) Uninstall(ctx context.Context, purge bool) error {
	if t.ConfigErr != nil && t.DataDir == "" && t.State.DataDir == "" && !t.DataDirGiven {
		return fmt.Errorf("the data directory is not certain, so give --data-dir: %w", t.ConfigErr)
	}
	if err := t.KillAll(ctx); err != nil {
		return fmt.Errorf("%w\nnothing was uninstalled: reboot with the service disabled, and try again", err)
	}
	if t.HasService() {
		t.step("disable", "the service "+t.Service.Name, func() error { return t.Service.Manager().Disable(ctx) })
	}
	t.removeWorkingFiles()
	if purge {
		t.removeData()
	} else {
		t.keep(t.Config.Node.DataDir+" and "+installed.ConfigDir, "volumes, datastore, token and settings stay for a reinstall; --purge deletes them")
	}
	if len(t.errs) > 0 {
		// The programs stay, so that this can be run again.
		return errors.Join(t.errs...)
	}
	t.removeInstalledFiles(ctx, purge)
	for _, dir := range installed.SharedDirs(&t.Config.Node) {
		t.removeIfEmpty(dir)
	}
	return errors.Join(t.errs...)
}

// removeShared is for a path that k3s, RKE2 and other kubelets use too.
func (t *Teardown) removeShared(path string) {
	running, present := installed.OtherKubernetes()
	switch {
	case !exists(path):
	case running != "" || present != "":
		t.keep(path, max(running, present)+" uses it too")
	case slices.Contains(t.Found, path):
		t.keep(path, "it was there before knarr")
	default:
		t.remove(path)
	}
}

func (t *Teardown) owns(part string) bool { return installed.Owns(&t.Config.Node, part) }

func (t *Teardown) removeWorkingFiles() {
	node := &t.Config.Node
	if t.owns("agent") {
		for _, dir := range installed.KubeletDirs(node) {
			t.removeShared(dir)
		}
		t.remove(node.Containerd.Root)
		for _, path := range cri.Lent(node) {
			if _, notLink := os.Readlink(path); notLink == nil || filepath.Base(path) == flannel.ConfListName {
				t.remove(path)
			}
		}
		for _, path := range installed.WorkingData(node) {
			t.remove(path)
		}
	}
	t.removeIfEmpty(filepath.Join(node.DataDir, "data"))
}

func (t *Teardown) removeData() {
	node := &t.Config.Node
	if t.owns("agent") {
		t.removeShared(node.AgentConfig.NodeConfigPath)
		if storage := installed.StorageDir(node); slices.Contains(t.Found, storage) {
			t.keep(storage, "it was there before knarr")
		} else {
			t.remove(storage)
		}
	}
	if kubeconfig := t.Config.Control.KubeConfigOutput; t.owns("server") && kubeconfig != config.DefaultKubeConfig {
		t.remove(kubeconfig)
	}
	for _, part := range []string{"server", "agent"} {
		if t.owns(part) {
			t.remove(filepath.Join(node.DataDir, part))
		}
	}
}

func (t *Teardown) removeInstalledFiles(ctx context.Context, purge bool) {
	for _, path := range t.Files {
		if target, err := os.Readlink(path); err == nil && target != t.Service.Binary {
			t.keep(path, "it no longer leads to knarr")
		} else if isLink := slices.Contains([]string{"kubectl", "crictl", "ctr"}, filepath.Base(path)); isLink && err != nil && exists(path) {
			t.keep(path, "it is no longer knarr's link")
		} else {
			t.remove(path)
		}
		if dir := filepath.Dir(path); strings.HasSuffix(dir, ".scope.d") {
			t.removeIfEmpty(dir)
		}
	}
	if t.HasService() {
		t.step("forget", "the service "+t.Service.Name, func() error {
			record := t.Record
			record.Files = nil
			return errors.Join(t.Service.Manager().Reload(ctx), record.Write())
		})
	}
	if !purge {
		return
	}
	if log := t.Service.LogFile(); log != "" {
		rotated, _ := filepath.Glob(log + "[.-]*")
		for _, path := range append(rotated, log) {
			t.remove(path)
		}
	}
	if t.DropIn != "" && !isBelow(t.DropIn, installed.ConfigDir) {
		t.remove(t.DropIn)
		t.removeIfEmpty(filepath.Dir(t.DropIn))
	}
	t.remove(installed.ConfigDir)
}
