package child

import (
	"context"
	"errors"

	"knarr/internal/daemon/supervisor"
	"knarr/internal/node/daemonargs"
	"knarr/internal/node/runtime/podrepair"
)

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
