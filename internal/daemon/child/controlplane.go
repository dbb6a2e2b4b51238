package child

import (
	"context"
	"errors"
	"net/netip"
	"runtime"
	"slices"
	"sync/atomic"
	"time"

	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"knarr/internal/addon/handover"
	"knarr/internal/base/kubeclient"
	"knarr/internal/base/logging"
	"knarr/internal/base/retry"
	"knarr/internal/controlplane/credentials"
	"knarr/internal/controlplane/daemonargs"
	"knarr/internal/controlplane/egress"
	"knarr/internal/controlplane/routes"
	"knarr/internal/controlplane/servers"
	"knarr/internal/controlplane/throttle"
	"knarr/internal/daemon/metrics"
	"knarr/internal/options"
	"knarr/internal/protocol/holders"
	"knarr/internal/release/version"
	"knarr/internal/store/datastore"
	"knarr/internal/store/vault"
	"knarr/internal/upstream"
	"knarr/pkg/cluster"
	"knarr/pkg/deploy"
)

// controlPlaneGrace lets requests in flight finish before the datastore closes.
const controlPlaneGrace = 2500 * time.Millisecond

// plane is what the control plane's components share.
type plane struct {
	*process
	components *group
	store      *datastore.Store
	vault      vault.Vault
	api        *rest.Config
	client     kubernetes.Interface
	shared     informers.SharedInformerFactory
	router     *egress.Router
	// authorities are the CAs and keys that it was started with.
	authorities map[string][]byte
	// rotatingCAs says that a rotation was in progress at the start. Each of its steps restarts this process.
	rotatingCAs bool
	// readySince is nil until the control plane is ready.
	readySince atomic.Pointer[time.Time]
	// roster is nil where the datastore allows only one server.
	roster *servers.Roster
	// fromK3s is what was left to hand over at the start.
	fromK3s handover.Stage
	// handedOver is nil if that was nothing, and is closed once the cluster's objects are knarr's.
	handedOver chan struct{}
}

func (p *process) controlPlane(ctx context.Context) error {
	opened, err := cluster.Open(ctx, p.log, &p.Control)
	if err != nil {
		return err
	}
	defer opened.Close()
	own, err := vault.Attach(&p.Control)
	if err != nil {
		return err
	}
	defer own.Store.Close()
	components := newGroup(p.keepAddresses(ctx, holders.Servers(), p.Control.Runtime.KubeConfigSupervisor))
	defer p.addresses.Leave()
	c := &plane{process: p, components: components, store: opened.Store(), vault: own}
	if err := c.loadVault(ctx); err != nil {
		return err
	}
	p.stages.Done("datastore is open (%s)", own.Store.Kind)
	return c.components.finish(c.start(), controlPlaneGrace)
}

func (c *plane) name() string { return c.Node.AgentConfig.NodeName }

func (c *plane) advertisedAddress() string {
	return netip.AddrPortFrom(c.Control.AdvertiseIP, uint16(c.Control.AdvertisePort)).String()
}

func (c *plane) connect() (err error) {
	c.api, err = kubeclient.Config(c.Control.Runtime.KubeConfigSupervisor)
	if err != nil {
		return err
	}
	kubeclient.ShareConnection(c.api)
	c.client, err = kubernetes.NewForConfig(c.api)
	if err != nil {
		return err
	}
	c.shared = informers.NewSharedInformerFactory(c.client, 0)
	c.router, err = egress.NewRouter(c.shared.Core().V1().Nodes(), &c.Node.AgentConfig)
	return err
}

func (c *plane) start() error {
	control, components := &c.Control, c.components
	authorities, err := credentials.Ensure(c.log, control)
	if err == nil {
		err = c.connect()
	}
	if err != nil {
		return err
	}
	egressErr := egress.Start(components.ctx, daemonargs.EgressConfig(control), c.router)
	server, serverErr := upstream.NewAPIServer(daemonargs.APIServer(control))
	var startUpstream func(*group)
	var lender *upstream.SharedInformers
	if control.NoLeaderElect {
		lender = upstream.NewSharedInformers(c.api.Host)
		startUpstream, err = c.upstreamControllers(lender)
	}
	if err := errors.Join(egressErr, serverErr, err); err != nil {
		return err
	}

	ours := routes.New(control, &c.Node.AgentConfig, authorities,
		c.client, c.shared.Core().V1().Nodes(), c.router, c.vault.Store)
	ours.RelayUpgrades(c.dialUpgrade)
	writes := throttle.New(c.log, ownMemory)
	components.start("kube-apiserver", func(ctx context.Context) error {
		return server.Run(ctx, upstream.APIServerExtras{
			Wrap: ours.Wrap, AdvertisePort: control.AdvertisePort, MetricsAPI: metricsAPI(control),
			Informers: lender, Store: c.store, Filter: c.withFlows(writes.Wrap),
		})
	})
	c.startMaintenance()
	metrics.ForHost(&c.Config, options.Server)
	metrics.ForServer(control, c.name(), c.api, c.router.Tunnels)
	if control.EtcdExposeMetrics && datastore.KindOf(control) != datastore.EmbeddedEtcd {
		components.start("datastore-metrics", func(ctx context.Context) error {
			return metrics.ServeDatastore(ctx, c.Node.AgentConfig.NodeIP)
		})
	}
	if err := c.awaitAPI(components.ctx); err != nil {
		return err
	}
	c.heartbeat.watch(c.checkAPI)
	c.stages.Done("API is serving at %s", credentials.LocalURL(control))
	c.startHandOver()

	if control.NoLeaderElect {
		startUpstream(components)
		c.startSingletons(components, lender.Factory(c.client))
	} else if err := c.startHighAvailability(); err != nil {
		return err
	}
	c.offerVirtualIP()
	components.start("deploy", c.afterHandOver(func(ctx context.Context) error {
		return deploy.Run(ctx, logging.For(c.log, "deploy"), c.api, control, c.name())
	}))
	components.start("revocation", func(ctx context.Context) error { return ours.CutOffDeleted(ctx, c.log) })
	components.start("node-role", func(ctx context.Context) error {
		return servers.LabelNode(ctx, c.log, c.client, c.shared, c.name())
	})
	c.startVolumeRestore()
	writes.Enable()
	c.readySince.Store(new(time.Now()))
	c.ready()
	return nil
}

// awaitAPI returns once the API is ready and holds what nodes need to join.
func (c *plane) awaitAPI(ctx context.Context) error {
	id, err := options.ServerID(&c.Control)
	if err != nil {
		return err
	}
	self := servers.Server{
		Name: c.name(), ID: id, Version: version.Number(), Arch: runtime.GOARCH, Address: c.advertisedAddress(),
		Hosts: credentials.APIHosts(&c.Control), Agentless: c.Control.DisableAgent,
	}
	return retry.Until(ctx, c.log, "the API", func() error {
		if err := kubeclient.Ready(ctx, c.client); err != nil {
			return err
		}
		if err := c.noticeK3s(ctx); err != nil {
			return err
		}
		if !c.Control.NoLeaderElect {
			if err := c.announce(ctx, self); err != nil {
				return err
			}
			// During an upgrade, the newest version's objects stand.
			all, err := servers.List(ctx, c.client)
			isNewer := func(other servers.Server) bool { return version.Compare(other.Version, self.Version) > 0 }
			if err != nil || slices.ContainsFunc(all, isNewer) {
				return err
			}
		}
		return deploy.ApplySystem(ctx, c.api, &c.Control)
	})
}
