package migrate

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"knarr/internal/admin/install"
	"knarr/internal/admin/installed"
	"knarr/internal/admin/migrate/k3s"
	"knarr/internal/admin/teardown"
	"knarr/internal/admin/upgrade"
	"knarr/internal/base/atomicfile"
	"knarr/internal/base/logging"
	"knarr/internal/host"
	"knarr/internal/host/datadir"
	"knarr/internal/options"
	"knarr/internal/protocol/join"
	"knarr/internal/release"
	"knarr/internal/release/payload"
	"knarr/pkg/cluster"
	"knarr/pkg/daemons/config"
)

// thisHost is the machine outside tests.
type thisHost struct{ *migration }

func (h *thisHost) installKnarr(ctx context.Context) error {
	if err := install.Prepare(ctx, h.Out, h.Role, h.carried.Environment); err != nil {
		return err
	}
	// The user's templates and drop-ins are in place by now.
	if err := h.checkConfig(ctx, config.DefaultConfigFile); err != nil {
		return err
	}
	if h.imports() {
		if err := cluster.PrepareK3sImport(ctx, &h.config.Control, h.source); err != nil {
			return err
		}
	}
	// What is done now is not done during the outage.
	_, err := payload.Unpack(h.KnarrDataDir)
	return err
}

// checkConfig asks the components, which only the whole program links.
func (m *migration) checkConfig(ctx context.Context, file string) error {
	check := exec.CommandContext(ctx, release.Self, "config", "check",
		fmt.Sprint("--agent=", m.Role == options.Agent), "--config="+file)
	check.Args[0], check.Env = "knarr", os.Environ()
	for name, value := range m.carried.Environment {
		check.Env = append(check.Env, name+"="+value)
	}
	if output, err := check.CombinedOutput(); err != nil {
		complaint := strings.ReplaceAll(strings.TrimSpace(string(output)), file, config.DefaultConfigFile)
		return fmt.Errorf("knarr config check refuses the settings (%w):\n%s", err, complaint)
	}
	return nil
}

func (h *thisHost) stopK3s(ctx context.Context) error {
	if err := h.K3s.Retire(ctx); err != nil {
		return err
	}
	return h.await(ctx, "k3s to end", func() error {
		for _, p := range host.Processes() {
			isRuntime := p.Name == "containerd" && strings.HasPrefix(p.Program, atomicfile.RealPath(h.DataDir.Join("data"))+"/")
			if (p.Name == "k3s-server" || p.Name == "k3s-agent" || isRuntime) && !p.InContainer() {
				return fmt.Errorf("%s, process %d, runs although its service is stopped", p.Name, p.PID)
			}
		}
		return nil
	})
}

func (h *thisHost) startK3s(ctx context.Context) error  { return h.K3s.Resume(ctx) }
func (h *thisHost) forgetK3s(ctx context.Context) error { return h.K3s.Forget(ctx) }

func (h *thisHost) importData(ctx context.Context) error {
	locks, err := datadir.Claim(h.KnarrDataDir, h.parts()...)
	if err != nil {
		return err
	}
	defer locks.Release()
	control := h.config.Control
	return cluster.ImportK3s(ctx, logging.New(h.Out, false), &control, h.source)
}

// endK3sPods has knarr's containerd, on its copy of k3s's records, take up k3s's containers and end them.
func (h *thisHost) endK3sPods(ctx context.Context) error {
	if h.config.Control.DisableAgent {
		return nil
	}
	theirs := *h.config
	theirs.Node.Containerd.State = k3s.ContainerdState
	// A network plugin may wait for the API, which is away. The kubelet frees the pods' addresses later.
	theirs.Node.AgentConfig.CNIConfDir = filepath.Join(datadir.RunDir, "no-network")
	h.stopGracefully(ctx, &theirs, join.SettingsOf(&theirs.Control))

	theirs.Node.DataDir, theirs.Node.Containerd.Root = string(h.DataDir), h.DataDir.Join("agent/containerd")
	clearing := teardown.Teardown{Host: installed.Host{Config: &theirs}, Out: io.Discard}
	return clearing.ClearK3s(ctx, h.DataDir.RanFlannel())
}

// stopGracefully only warns, as what it leaves is killed.
func (h *thisHost) stopGracefully(ctx context.Context, cfg *options.Config, settings join.Settings) {
	// The pods that serve a volume end together with those that write to it.
	syscall.Sync()
	if err := h.StopPods(ctx, cfg, settings); err != nil {
		for line := range strings.SplitSeq(err.Error(), "\n") {
			if !strings.Contains(line, "network for sandbox") {
				h.say("warning: not every pod could be ended gracefully: %.300s", line)
				return
			}
		}
	}
}

func (h *thisHost) startKnarr(ctx context.Context) error {
	own, err := installed.Find("", "")
	if err := errors.Join(err, own.ConfigErr); err != nil {
		return err
	}
	manager := own.Service.Manager()
	if err := manager.Enable(ctx); err != nil {
		return err
	}
	if own.State.Ready() {
		return nil
	}
	err = upgrade.Installation{Host: own, Out: h.Out, Timeout: h.variables.Timeout}.Restart(ctx, 0)
	if err != nil {
		return fmt.Errorf("%w\nIt keeps trying: see knarr status, and %s", err, manager.LogCommand())
	}
	return nil
}

func (h *thisHost) uninstallKnarr(ctx context.Context) error {
	own, err := installed.Find("", h.KnarrDataDir)
	if err != nil || !own.HasService() {
		return err
	}
	if err := own.Service.Manager().Stop(ctx); err != nil {
		return err
	}
	if h.hasSwitched() {
		h.stopGracefully(ctx, own.Config, own.Settings)
	} else if err := os.RemoveAll(datadir.RunDir); err != nil {
		// While that is there, the teardown would take k3s's pods for knarr's.
		return err
	}
	// The binary stays, to finish this rollback if it is cut short.
	own.Files = slices.DeleteFunc(own.Files, func(path string) bool { return path == own.Service.Binary })
	removal := teardown.Teardown{Host: own, Out: io.Discard, DataDirGiven: true}
	return removal.Uninstall(ctx, false)
}
