package launch

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"knarr/internal/base/logging"
	"knarr/internal/daemon/supervisor"
	"knarr/internal/host"
	"knarr/internal/host/datadir"
	"knarr/internal/node/runtime/cri"
	"knarr/internal/options"
	"knarr/internal/protocol/join"
	"knarr/internal/release"
)

// StopPods ends the pods of a knarr that has stopped. Only containerd knows their
// stop signals and can take down their networks, so it runs for as long as that takes.
func StopPods(ctx context.Context, cfg *options.Config, settings join.Settings) error {
	l := &launcher{log: logging.New(os.Stderr, cfg.Log.Debug), spec: Spec{Config: *cfg, Start: time.Now()}}
	if cfg.Node.HasExternalRuntime() {
		return l.stopAll(ctx)
	}
	tasks, _ := filepath.Glob(filepath.Join(cfg.Node.Containerd.State, "io.containerd.runtime.v2.task", "*", "*"))
	if len(tasks) == 0 {
		l.log.Info("no pod is running")
		return nil
	}
	locks, err := datadir.Claim(cfg.Node.DataDir)
	if err != nil {
		return err
	}
	defer locks.Release()
	l.spec.Traits, err = host.Detect()
	if err != nil {
		return err
	}
	settings.ApplyTo(&l.spec.Node)
	l.spec.SkipImages = true
	input, err := json.Marshal(l.spec)
	if err != nil {
		return err
	}
	plan := supervisor.Plan{Children: []supervisor.Child{l.spec.child(ContainerdChild, nodeStopTimeout)}, Input: input}

	ctx, cancel := context.WithTimeoutCause(ctx, cri.StopTimeout+20*time.Second,
		errors.New("containerd did not answer in time"))
	defer cancel()
	var stopped bool
	var stopErr error
	err = supervisor.Supervisor{Log: l.log, Binary: release.Self}.Run(ctx, plan, func() {
		stopErr = l.stopAll(ctx)
		stopped = true
		cancel()
	})
	if stopped {
		return stopErr
	}
	return err
}

func (l *launcher) stopAll(ctx context.Context) error {
	count, err := cri.StopAllPods(ctx, l.spec.Node.AgentConfig.RuntimeSocket)
	if err == nil {
		l.log.Info(fmt.Sprintf("stopped %d pods in %.1fs", count, time.Since(l.spec.Start).Seconds()))
	}
	return err
}
