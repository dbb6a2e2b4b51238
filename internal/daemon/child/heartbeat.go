package child

import (
	"context"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	runtimev1 "k8s.io/cri-api/pkg/apis/runtime/v1"

	"knarr/internal/base/wakeup"
	"knarr/internal/daemon/supervisor"
	"knarr/internal/host"
	"knarr/internal/host/datadir"
	"knarr/internal/node/runtime/cri"
	"knarr/internal/protocol/join"
	"knarr/internal/store/datastore"
	"knarr/internal/upstream"
)

// check asks a child's main component for a little work. It has no time limit, since
// only the supervisor can tell a slow host from a hang. It must not depend on another
// process or host, whose fault a restart would not cure.
type check func(context.Context) error

// heartbeat tells the supervisor that this process works.
type heartbeat struct{ current atomic.Pointer[check] }

// watch makes further beats depend on c. Until then they show only that the process runs.
func (h *heartbeat) watch(c check) { h.current.Store(&c) }

func (h *heartbeat) run(ctx context.Context, reporter supervisor.Reporter) {
	beats := time.NewTicker(supervisor.BeatInterval)
	defer beats.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-beats.C:
		}
		var err error
		if c := h.current.Load(); c != nil {
			err = (*c)(ctx)
		}
		// If the supervisor has gone, this process is about to be killed.
		_ = reporter.Beat(err)
	}
}

// absentName names no key and no pod, so a look for it is cheap.
const absentName = "knarr-health"

// checkAPI counts an error from SQLite as an answer, since a restart would not repair a disk.
func (c *plane) checkAPI(ctx context.Context) error {
	if c.vault.Store.Kind == datastore.SQLite {
		_, _ = c.vault.Store.Client.Get(ctx, "/"+absentName)
	}
	return c.client.Discovery().RESTClient().Get().AbsPath(join.PingPath).MaxRetries(0).Do(ctx).Error()
}

// watchRuntime has each beat wait for the container runtime.
func (p *process) watchRuntime(ctx context.Context) error {
	socket := p.Node.Containerd.Address
	conn, err := cri.Dial(socket)
	if err != nil {
		return err
	}
	defer conn.Close()
	client := runtimev1.NewRuntimeServiceClient(conn)
	request := &runtimev1.ListPodSandboxRequest{Filter: &runtimev1.PodSandboxFilter{Id: absentName}}
	p.heartbeat.watch(func(ctx context.Context) error {
		// An open connection outlives the socket's file, but no new client gets in.
		if _, err := os.Stat(socket); err != nil {
			return err
		}
		_, err := client.ListPodSandbox(ctx, request, grpc.WaitForReady(true))
		return err
	})
	<-ctx.Done()
	return nil
}

// watchKubelet has each beat wait for the kubelet's own report, from its first one on.
func (p *process) watchKubelet(components *group) error {
	watchdog, err := upstream.NewWatchdog(datadir.RunDir+"/kubelet-watchdog.sock", supervisor.BeatInterval)
	if err != nil {
		return err
	}
	reported := wakeup.New()
	// The kubelet's loop stands still without its runtime. A restart would then only take kube-proxy away too.
	runtimeIsAway := func() bool { return host.SocketAnswers(p.Node.AgentConfig.RuntimeSocket) != nil }
	begin := sync.OnceFunc(func() {
		p.heartbeat.watch(func(ctx context.Context) error { return supervisor.AwaitReport(ctx, reported, runtimeIsAway) })
	})
	components.start("health", func(ctx context.Context) error {
		return watchdog.Run(ctx, func() {
			reported.Raise()
			begin()
		})
	})
	return nil
}
