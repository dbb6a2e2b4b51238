package child

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"knarr/internal/controlplane/cloud"
	"knarr/internal/controlplane/credentials"
	"knarr/internal/controlplane/daemonargs"
	"knarr/internal/controlplane/egress"
	"knarr/internal/controlplane/nodehosts"
	"knarr/internal/controlplane/nodenames"
	"knarr/internal/controlplane/noderole"
	"knarr/internal/controlplane/routes"
	"knarr/internal/kubeclient"
	"knarr/internal/logging"
	"knarr/internal/retry"
	"knarr/internal/upstream/apiserver"
	"knarr/internal/upstream/controllers"
	"knarr/manifests"
	"knarr/pkg/cluster"
	"knarr/pkg/deploy"
)

// controlPlaneGrace lets requests in flight finish before the datastore closes.
const controlPlaneGrace = 2500 * time.Millisecond

func (p *process) controlPlane(ctx context.Context) error {
	store, err := cluster.Open(&p.Control)
	if err != nil {
		return err
	}
	defer store.Close()
	p.stages.Done("datastore is open (SQLite)")
	components := newGroup(ctx)
	return components.finish(p.startControlPlane(components, store), controlPlaneGrace)
}

func (p *process) startControlPlane(components *group, store *cluster.Cluster) error {
	control := &p.Control
	authorities, err := credentials.Ensure(control)
	if err != nil {
		return err
	}
	api, err := kubeclient.Config(control.Runtime.KubeConfigSupervisor)
	if err != nil {
		return err
	}
	client, err := kubernetes.NewForConfig(api)
	if err != nil {
		return err
	}
	shared := informers.NewSharedInformerFactory(client, 0)
	router, err := egress.NewRouter(shared.Core().V1().Nodes(), &p.Node.AgentConfig)
	if err != nil {
		return err
	}
	egressErr := egress.Start(components.ctx, daemonargs.EgressConfig(control), router)
	ours, routesErr := routes.New(control, authorities, client, router)
	server, serverErr := apiserver.New(daemonargs.APIServer(control, store.Endpoint()))
	manager, managerErr := controllers.NewManager(daemonargs.ControllerManager(control))
	scheduler, schedulerErr := controllers.NewScheduler(daemonargs.Scheduler(control))
	if err := errors.Join(egressErr, routesErr, serverErr, managerErr, schedulerErr); err != nil {
		return err
	}

	components.start("kube-apiserver", func(ctx context.Context) error {
		return server.Run(ctx, apiserver.Extras{Wrap: ours.Wrap, AdvertisePort: control.AdvertisePort})
	})
	if err := p.awaitAPI(components.ctx, api, client); err != nil {
		return err
	}
	p.stages.Done("API is serving at %s", credentials.LocalURL(control))

	components.start(controllers.ManagerName, manager)
	components.start(controllers.SchedulerName, scheduler)
	p.startOwnControllers(components, api, client, shared)
	p.startAddons(components, client, shared, router)
	p.ready()
	return nil
}

// awaitAPI returns once the API is ready and holds what nodes need to join.
func (p *process) awaitAPI(ctx context.Context, api *rest.Config, client kubernetes.Interface) error {
	system, err := manifests.System(&p.Control)
	if err != nil {
		return err
	}
	return retry.Until(ctx, p.log, "the API", func() error {
		if err := kubeclient.Ready(ctx, client); err != nil {
			return err
		}
		return kubeclient.Apply(ctx, api, slices.Collect(maps.Values(system))...)
	})
}

func (p *process) startOwnControllers(components *group, api *rest.Config, client kubernetes.Interface, shared informers.SharedInformerFactory) {
	components.start("deploy", func(ctx context.Context) error {
		return deploy.Run(ctx, logging.For(p.log, "deploy"), api, &p.Control, p.Node.AgentConfig.NodeName)
	})
	p.startHelm(components, api)
	components.start("node-role", func(ctx context.Context) error {
		return noderole.Run(ctx, p.log, client, shared, p.Node.AgentConfig.NodeName)
	})
	components.start("node-names", func(ctx context.Context) error { return nodenames.New(client).Run(ctx, p.log, shared) })
	if !p.Control.DisableCCM {
		components.start("cloud", func(ctx context.Context) error { return cloud.Run(ctx, p.log, client, shared) })
	}
	if !p.Control.NoCoreDNS {
		components.start("node-hosts", func(ctx context.Context) error { return nodehosts.Run(ctx, p.log, client, shared) })
	}
}
