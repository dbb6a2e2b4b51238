package child

import (
	"context"

	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"

	"knarr/internal/controlplane/egress"
	"knarr/internal/controlplane/localpath"
	"knarr/internal/controlplane/servicelb"
	"knarr/pkg/daemons/config"
)

// startAddons runs the add-ons that need no pods.
func (p *process) startAddons(components *group, client kubernetes.Interface, shared informers.SharedInformerFactory, router *egress.Router) {
	components.start(config.AddonServiceLB, func(ctx context.Context) error { return servicelb.Run(ctx, p.log, client, shared, &p.Control) })
	if !p.Control.Disabled(config.AddonLocalStorage) {
		components.start(config.AddonLocalStorage, func(ctx context.Context) error { return localpath.Run(ctx, client, shared, router.DialService) })
	}
}
