// Package child is the inside of the processes that the supervisor starts: etcd, the
// control plane, the controllers, containerd and the node. Each wires its components together.
package child

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"strconv"
	"time"

	"k8s.io/client-go/transport"

	"knarr/internal/base/args"
	"knarr/internal/base/logging"
	"knarr/internal/base/logging/upstreamlog"
	"knarr/internal/base/pki"
	"knarr/internal/base/retry"
	"knarr/internal/daemon/launch"
	"knarr/internal/daemon/supervisor"
	"knarr/internal/host"
	"knarr/internal/node/enroll"
	"knarr/internal/node/network/floating"
	"knarr/internal/node/network/netpol"
	"knarr/internal/options"
	"knarr/internal/upstream"
)

// process is a running child's view of itself.
type process struct {
	launch.Spec
	log       *slog.Logger
	upstream  *upstreamlog.Upstream
	stages    logging.Stages
	ready     func()
	heartbeat heartbeat
	// addresses holds the floating addresses: the API's in the control plane, and all others in the node.
	addresses *floating.Keeper
	// enrolled is set in the node, once it has begun to join.
	enrolled *enroll.Client
	// denials lead from the node's network policy to its flows.
	denials netpol.Denials
}

// Run runs the named child until ctx ends. Its failure goes to the supervisor,
// which reports it.
func Run(ctx context.Context, name string, input io.Reader) error {
	run, known := map[string]func(*process, context.Context) error{
		launch.EtcdChild:         (*process).etcd,
		launch.ControlPlaneChild: (*process).controlPlane,
		launch.ControllersChild:  (*process).controllers,
		launch.ContainerdChild:   (*process).containerd,
		launch.NodeChild:         (*process).nodeUnlessDeleted,
	}[name]
	if !known {
		return fmt.Errorf("there is no child named %q", name)
	}
	reporter, err := supervisor.NewReporter()
	if err != nil {
		return err
	}
	var spec launch.Spec
	if err := json.NewDecoder(input).Decode(&spec); err != nil {
		return err
	}
	host.SetProcessName()

	log := logging.New(os.Stderr, spec.Log.Debug)
	p := &process{Spec: spec, log: log, stages: logging.Stages{Log: log, Start: spec.Start}}
	p.resumeUpgrade()
	go p.govern(ctx, name)
	p.ready = func() {
		p.upstream.Ready()
		// If the supervisor has gone, this process is about to be killed.
		_ = reporter.Ready()
	}
	go p.heartbeat.run(ctx, reporter)
	// Clients reconnect this soon after a renewal. Upstream takes it only as a package variable.
	checkInterval := pki.CheckInterval(p.certificateLifetime())
	transport.CertCallbackRefreshDuration = min(transport.CertCallbackRefreshDuration, checkInterval)
	err = errors.Join(p.captureUpstreamLogs(ctx, name), p.serveProfiles(name), upstream.SetDefaultFeatureGates())
	if err == nil {
		err = run(p, ctx)
	}
	if err != nil && ctx.Err() == nil {
		return reporter.Failed(err)
	}
	return nil
}

// captureUpstreamLogs treats a daemon's own v and vmodule arguments as those of
// its process, which has one logger.
func (p *process) captureUpstreamLogs(ctx context.Context, name string) error {
	control, agent := &p.Control, &p.Node.AgentConfig
	passedThrough := map[string][][]string{
		launch.ControlPlaneChild: {control.ExtraAPIArgs, control.ExtraControllerArgs, control.ExtraSchedulerAPIArgs},
		launch.ControllersChild:  {control.ExtraControllerArgs, control.ExtraSchedulerAPIArgs},
		launch.NodeChild:         {agent.ExtraKubeletArgs, agent.ExtraKubeProxyArgs},
	}
	for _, extra := range passedThrough[name] {
		text := args.Value(extra, "v")
		if level, err := strconv.Atoi(text); err == nil {
			p.Log.Verbosity = max(p.Log.Verbosity, level)
		}
		if vmodule := args.Value(extra, "vmodule"); vmodule != "" {
			p.Log.VModule = vmodule
		}
	}
	p.upstream = upstreamlog.New(ctx, p.log, name, p.verbose())
	p.upstream.CaptureLogrus()
	return retry.Permanent(p.upstream.CaptureKlog(p.Log.Verbosity, p.Log.VModule))
}

func (p *process) role() options.Role {
	if p.Joined != nil {
		return options.Agent
	}
	return options.Server
}

func (p *process) verbose() bool { return p.Log.Debug || p.Log.Verbosity > 0 || p.Log.VModule != "" }

func (p *process) certificateLifetime() time.Duration {
	if p.Joined != nil && p.Joined.CertificateLifetime > 0 {
		return p.Joined.CertificateLifetime
	}
	return p.Control.CertificateLifetime
}
