package child

import (
	"context"

	"k8s.io/client-go/rest"

	"knarr/internal/controlplane/helm"
	"knarr/internal/logging"
)

func (p *process) startHelm(components *group, api *rest.Config) {
	if p.Control.DisableHelmController {
		return
	}
	components.start("helm", func(ctx context.Context) error {
		return helm.Run(ctx, logging.For(p.log, "helm"), api, &p.Control)
	})
}
