package child

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"knarr/internal/base/atomicfile"
	"knarr/internal/base/logging"
	"knarr/internal/base/retry"
	"knarr/internal/daemon/supervisor"
	"knarr/internal/node/daemonargs"
	"knarr/internal/node/network/flannel"
	"knarr/internal/node/runtime/containerd"
	"knarr/internal/node/runtime/cri"
	"knarr/internal/node/runtime/podrepair"
	"knarr/internal/release/payload"
)

// adoptExternalRuntime does for the user's runtime what the containerd child does for its own.
func (p *process) adoptExternalRuntime(components *group) error {
	node, agent := &p.Node, &p.Node.AgentConfig
	if err := cri.WriteCrictlConfig(node); err != nil || !node.HasExternalRuntime() {
		return errors.Join(err, cri.Lend(node, flannel.ConfListName))
	}
	var runtime cri.Runtime
	err := retry.Until(components.ctx, p.log, "the container runtime at "+agent.RuntimeSocket, func() (err error) {
		runtime, err = cri.Describe(components.ctx, agent.RuntimeSocket)
		return err
	})
	if err == nil {
		_, err = payload.Unpack(node.DataDir)
	}
	if err != nil {
		return err
	}
	if len(runtime.CNI.PluginDirs) > 0 {
		agent.CNIConfDir, agent.CNIBinDir = runtime.CNI.PluginConfDir, runtime.CNI.PluginDirs[0]
	}
	p.Traits.RuntimeCgroupDriver = runtime.CgroupDriver
	p.log.Info(fmt.Sprintf("using %s at %s, with its own pause image and registry settings",
		runtime.Name, agent.RuntimeSocket))
	if atomicfile.Exists(agent.PrivateRegistry) {
		p.log.Warn(agent.PrivateRegistry + " is for the embedded containerd: put those settings in your runtime's")
	}
	if err := cri.Lend(node, flannel.ConfListName); err != nil {
		return retry.Permanent(err)
	}
	return p.supplyImages(components, runtime)
}

func (p *process) supplyImages(components *group, runtime cri.Runtime) error {
	node := p.Node
	if runtime.Snapshotter == "" || !containerd.Answers(components.ctx, node.AgentConfig.RuntimeSocket) {
		p.log.Warn("knarr cannot load images into this runtime. " +
			"Write the built-in ones out with `knarr images export`, and load them and those in " +
			node.Images + " yourself")
		return nil
	}
	node.AgentConfig.Snapshotter = runtime.Snapshotter
	loaded := make(chan struct{})
	ready := sync.OnceFunc(func() { close(loaded) })
	components.start("images", func(ctx context.Context) error {
		// The runtime restarts when it likes, and the node must not.
		return retry.Until(ctx, p.log, "the container runtime", func() error {
			return containerd.ImportImages(ctx, logging.For(p.log, "images"), &node, ready)
		})
	})
	select {
	case <-loaded:
		return nil
	case <-components.ctx.Done():
		return context.Cause(components.ctx)
	}
}

// guardPods must come before anything in this process uses gRPC.
func (p *process) guardPods() *podrepair.Keeper {
	pods := podrepair.New(p.log, daemonargs.KubeletRoot(&p.Node.AgentConfig), !p.Node.NoFlannel)
	pods.GuardStarts()
	return pods
}

func (p *process) repairPods(ctx context.Context, pods *podrepair.Keeper) error {
	err := pods.Prepare(ctx, p.Node.AgentConfig.RuntimeSocket)
	if errors.Is(err, podrepair.ErrCleared) {
		return supervisor.Reload{Reason: err.Error()}
	}
	return err
}
