package teardown

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"

	"knarr/internal/admin/installed"
	"knarr/internal/base/atomicfile"
	"knarr/internal/controlplane/credentials"
	"knarr/internal/host/datadir"
	"knarr/internal/node/network/flannel"
	"knarr/internal/node/runtime/cri"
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
	t.spareUsersFiles(purge)
	t.removeWorkingFiles()
	if purge {
		t.removeData()
	} else {
		t.keep(t.Config.Node.DataDir+" and "+installed.ConfigDir,
			"volumes, datastore, token and settings stay for a reinstall; --purge deletes them")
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

func (t *Teardown) spareUsersFiles(purge bool) {
	node := &t.Config.Node
	for _, path := range installed.UserPaths(t.Config) {
		t.spare(path, "it is yours, or you chose its place")
	}
	// An agent has this from its server.
	if root := t.Settings.LocalStoragePath; root != "" && root != installed.StorageDir(node) && exists(root) {
		t.spare(root, "you chose it for volumes")
	}
	made := append(installed.KubeletDirs(node), t.Config.Control.ServerDir(), node.AgentDir(),
		node.Containerd.Root, node.AgentConfig.NodeConfigPath, installed.ConfigDir)
	for _, link := range installed.Links(made...) {
		t.spare(link, "it is a link of yours, which is not followed")
	}
	// It may lie in a directory that goes, such as the kubelet's.
	if !purge {
		t.spare(node.DataDir, "it is the data directory")
	}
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
			if cri.IsStillLent(path, flannel.ConfListName) {
				t.remove(path)
			}
		}
		for _, path := range datadir.WorkingData(node.DataDir) {
			t.remove(path)
		}
		t.removeIfEmpty(filepath.Join(node.DataDir, "data", "cni"))
		t.removeIfEmpty(filepath.Join(node.DataDir, "data"))
	}
}

func (t *Teardown) removeData() {
	node := &t.Config.Node
	if t.owns("agent") {
		t.removeShared(node.AgentConfig.NodeConfigPath)
		t.removeVolumes()
	}
	if t.owns("server") {
		for _, step := range credentials.AdminKubeconfigOf(&t.Config.Control).Removals() {
			t.step(step.Verb, step.What, step.Do)
		}
	}
	if len(t.errs) > 0 {
		// The next try finds the rest through these parts.
		return
	}
	for _, part := range []string{"server", "agent"} {
		if t.owns(part) {
			t.remove(filepath.Join(node.DataDir, part))
		}
	}
}

func (t *Teardown) removeVolumes() {
	root := installed.StorageDir(&t.Config.Node)
	mounted, _ := mountinfo.Mounted(root)
	switch {
	case slices.Contains(t.Found, root):
		t.keep(root, "it was there before knarr")
	case len(installed.Links(root)) > 0:
		t.keep(root, "it is a link of yours, which is not followed")
	case mounted:
		t.keep(root, "it is a mount point")
	default:
		volumes, parents := installed.Volumes(t.Config)
		for _, path := range volumes {
			t.remove(path)
		}
		for _, dir := range parents {
			t.removeIfEmpty(dir)
		}
		if exists(root) && !t.DryRun {
			t.keep(root, "it holds more than knarr's volumes")
		}
	}
}

func (t *Teardown) removeRecordedFiles() {
	for _, path := range t.Files {
		foreign := exists(path) && !t.Made(path)
		if foreign {
			t.keep(path, "it is not what the installer put there")
		} else {
			t.remove(path)
		}
		if aside := t.Displaced[path]; !foreign && exists(aside) {
			t.step("move", aside+" back to "+path, func() error { return atomicfile.PutBack(aside, path) })
		}
		if dir := filepath.Dir(path); strings.HasSuffix(dir, ".scope.d") {
			t.removeIfEmpty(dir)
		}
	}
}

func (t *Teardown) removeInstalledFiles(ctx context.Context, purge bool) {
	t.removeRecordedFiles()
	if t.HasService() {
		t.step("forget", "the service "+t.Service.Name, func() error {
			record := t.Record
			record.Files, record.Displaced = nil, nil
			return errors.Join(t.Service.Manager().Reload(ctx), record.Write())
		})
	}
	if !purge {
		return
	}
	if log := t.Service.LogFile(); log != "" {
		t.removeLogs(log)
	}
	if t.DropIn != "" && !isBelow(t.DropIn, installed.ConfigDir) {
		t.removeFile(t.DropIn)
		t.removeIfEmpty(filepath.Dir(t.DropIn))
	}
	t.remove(installed.ConfigDir)
}

// removeLogs takes the copies that logrotate has numbered or dated too.
func (t *Teardown) removeLogs(log string) {
	rotated := regexp.MustCompile(`^([.-]\d+(\.(gz|xz|bz2|zst))?)?$`)
	paths, _ := filepath.Glob(log + "*")
	for _, path := range paths {
		if rotated.MatchString(strings.TrimPrefix(path, log)) {
			t.removeFile(path)
		}
	}
}

// removeFile is for a place where knarr makes nothing but an ordinary file.
func (t *Teardown) removeFile(path string) {
	if atomicfile.CheckPlain(path) != nil {
		t.keep(path, "it is not the file that knarr made")
		return
	}
	t.remove(path)
}
