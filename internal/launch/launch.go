// Package launch is the supervisor process of a server or an agent: it checks
// the host, completes the configuration and runs the children.
package launch

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"

	"knarr/internal/child"
	"knarr/internal/datadir"
	"knarr/internal/host"
	"knarr/internal/logging"
	"knarr/internal/options"
	"knarr/internal/runstate"
	"knarr/internal/supervisor"
	"knarr/internal/version"
	"knarr/pkg/daemons/config"
)

type launcher struct {
	log  *slog.Logger
	spec child.Spec
	// given is the node before its addresses were detected.
	given   config.Node
	state   *runstate.Writer
	rotated chan os.Signal
}

// start claims the parts of the data directory and runs one role.
func start(ctx context.Context, cfg *options.Config, role string, parts []string, run func(*launcher, context.Context) error) error {
	if os.Geteuid() != 0 {
		return fmt.Errorf("knarr %s needs root: run it with sudo", role)
	}
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGTERM, syscall.SIGINT)
	defer stop()
	l := &launcher{log: logging.New(os.Stderr, cfg.Log.Debug), spec: child.Spec{Config: *cfg, Start: time.Now()}}
	l.rotated = make(chan os.Signal, 1)
	signal.Notify(l.rotated, runstate.RotationSignal)
	var err error
	if l.spec.Traits, err = host.Detect(); err != nil {
		return err
	}
	release, err := datadir.Claim(cfg.Node.DataDir, parts...)
	if err != nil {
		return err
	}
	defer release()
	l.state = runstate.Begin(l.log, runstate.State{Role: role, Version: version.Number(), DataDir: cfg.Node.DataDir, Fingerprint: cfg.Fingerprint()})
	host.ProtectFromOOM()
	if err := host.VacateCgroupRoot(l.spec.Traits); err != nil {
		return err
	}

	l.log.Info(fmt.Sprintf("knarr %s %s is starting in %s", role, version.Number(), cfg.Node.DataDir))
	warnings, notes := l.spec.Traits.Adaptations()
	for _, warning := range warnings {
		l.log.Warn(warning)
	}
	for _, note := range notes {
		l.log.Info(note)
	}
	if err := l.runUntilStopped(ctx, run); err != nil && ctx.Err() == nil {
		l.state.Update(func(s *runstate.State) { s.Failure = err.Error() })
		return err
	}
	if ctx.Err() != nil {
		l.log.Info("knarr has stopped; its pods keep running")
	}
	return nil
}

// runUntilStopped starts afresh from the user's configuration whenever what was
// added to it, the host's addresses or the cluster's settings, is outdated.
func (l *launcher) runUntilStopped(ctx context.Context, run func(*launcher, context.Context) error) error {
	if err := settleName(&l.spec.Node); err != nil {
		return err
	}
	configured := l.spec
	for {
		var outdated supervisor.Outdated
		if err := run(l, ctx); !errors.As(err, &outdated) {
			return err
		}
		l.log.Info(outdated.Reason + ": starting again, with pods still running")
		l.spec = configured
		l.spec.Start = time.Now()
	}
}

// child describes this program run again as one of the children. The stop
// timeouts of a server's children add up to less than ten seconds.
func (l *launcher) child(name string, stopTimeout time.Duration, after ...string) supervisor.Child {
	var stderr io.Writer = os.Stderr
	if name == child.ControlPlane && !l.spec.Log.Debug {
		stderr = logging.WithoutEtcdClient(stderr)
	}
	return supervisor.Child{
		Name: name, Stderr: stderr,
		// This path is the running version even after an upgrade replaced the file.
		Path:  "/proc/self/exe",
		Args:  []string{"knarr", "child", name},
		Env:   childEnvironment(ownProxy(os.Environ(), name), l.clusterHosts()),
		Input: func() ([]byte, error) { return json.Marshal(l.spec) },
		After: after, StopTimeout: stopTimeout,
		// Interrupted while it finds its shims again, containerd takes them for dead and kills their containers.
		KillUntilReady: name == child.Containerd,
		OnReady:        func() { l.state.ChildIsReady(name) },
		OnExit:         func(reason string) { l.state.ChildHasEnded(name, reason) },
	}
}

func (l *launcher) supervise(ctx context.Context, children []supervisor.Child, next string) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	given, current := l.given, l.spec.Node.AgentConfig.NodeIPs
	go func() { stop(awaitNewAddress(ctx, &given, current)) }()
	go func() { stop(awaitClockJump(ctx)) }()
	go func() { stop(l.awaitRotation(ctx)) }()
	l.state.Update(func(s *runstate.State) {
		s.NodeName, s.Children = l.spec.Node.AgentConfig.NodeName, nil
		for _, c := range children {
			s.Children = append(s.Children, runstate.Child{Name: c.Name})
		}
	})
	return supervisor.Run(ctx, l.log, children, func() {
		tellServiceManager("Ready")
		logging.Stages{Log: l.log, Start: l.spec.Start}.Done("knarr is ready%s", next)
	})
}

// tellServiceManager lets the boot go on. Without systemd, nobody listens.
func tellServiceManager(status string) {
	_, _ = daemon.SdNotify(false, daemon.SdNotifyReady+"\nSTATUS="+status)
}
