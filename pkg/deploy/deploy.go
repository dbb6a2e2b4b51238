// Package deploy keeps a cluster in step with a server's manifests directory,
// and reports on each file in an Addon.
package deploy

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/record"
	"k8s.io/client-go/util/workqueue"

	"knarr/internal/addon/adapt"
	"knarr/internal/addon/health"
	"knarr/internal/addon/live"
	"knarr/internal/addon/source"
	"knarr/internal/base/kubeclient"
	"knarr/internal/base/wakeup"
	"knarr/internal/controlplane/servers"
	k3sv1 "knarr/pkg/apis/k3s/v1"
	"knarr/pkg/daemons/config"
)

const (
	// resyncInterval bounds the time that a missed event can go unnoticed. A
	// resync with nothing to do makes no request.
	resyncInterval = 30 * time.Second
	firstRetry     = 200 * time.Millisecond
	slowestRetry   = 15 * time.Second
)

type deployer struct {
	log          *slog.Logger
	server       string
	disables     []string
	pruneOrphans bool
	noProxy      []string

	cluster *live.Cluster
	health  health.Checker
	addons  k3sv1.Client
	events  record.EventRecorder
	watches *watches
	queue   workqueue.TypedDelayingInterface[string]
	tracker *tracker
	// roster is nil where the datastore allows only one server.
	roster *servers.Roster

	configWatch  *configWatch
	inputWatches *inputWatches

	waitingForTraefik chan []byte
	gateways          *gatewayKeeper
}

// Run writes the packaged add-ons into the manifests directory and applies all
// that is there, until ctx ends. server names this server in each Addon's status.
func Run(ctx context.Context, log *slog.Logger, api *rest.Config, control *config.Control, server string) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	d, err := newDeployer(ctx, log, api, control, server)
	if err != nil {
		return err
	}
	if err := d.watches.start(ctx); err != nil {
		return err
	}
	if err := d.configWatch.start(ctx); err != nil {
		return err
	}

	var running sync.WaitGroup
	defer running.Wait()
	defer d.queue.ShutDown()
	defer cancel()
	running.Go(func() {
		if err := d.stageTraefikWhenNeeded(ctx, api, control); err != nil && ctx.Err() == nil {
			log.Error("Traefik will not be deployed when needed: " + err.Error())
		}
		d.gateways.changed.Raise()
	})
	if d.roster != nil {
		running.Go(func() { _ = d.roster.OnChange(ctx, log, d.wakeAll) }) // it ends with ctx
	}
	// Workers wait for the first listing, or every Addon would look orphaned.
	startWorkers := sync.OnceFunc(func() {
		running.Go(func() { d.gateways.run(ctx) })
		running.Go(func() { work(d.queue, func(name string) time.Duration { return d.reconcile(ctx, name) }) })
	})
	return source.Watch(ctx, control.ManifestsDir(), control.Disables, func(listing source.Listing) {
		for _, problem := range d.tracker.update(listing, d.watches.addonNames()) {
			log.Warn(problem)
		}
		startWorkers()
	})
}

func newDeployer(
	ctx context.Context, log *slog.Logger, api *rest.Config, control *config.Control, server string,
) (*deployer, error) {
	d := &deployer{
		log: log, server: server, disables: control.Disables, pruneOrphans: control.PruneManifests,
		queue: workqueue.NewTypedDelayingQueue[string](), waitingForTraefik: make(chan []byte, 1),
		noProxy: adapt.NoProxy(control),
	}
	d.inputWatches = &inputWatches{d: d, watched: map[k3sv1.ObjectReference]*inputWatch{}}
	d.tracker = newTracker(control.ManifestsDir(), d.queue.Add)
	// A directory that cannot be written may still be read.
	neededNow := func(name string) bool { return name != TraefikFile || !traefikIsDormant(control) }
	if err := stage(log, control, neededNow); err != nil {
		log.Error("cannot write the packaged manifests: " + err.Error())
	}
	client, clientErr := kubernetes.NewForConfig(api)
	cluster, clusterErr := live.NewCluster(api)
	addons, addonsErr := k3sv1.NewClient(api)
	objects, objectsErr := dynamic.NewForConfig(api)
	d.gateways = &gatewayKeeper{d: d, control: control, client: objects, changed: wakeup.New()}
	configs, configsErr := newConfigWatch(d, api)
	d.configWatch = configs
	err := cmp.Or(clientErr, clusterErr, addonsErr, objectsErr, configsErr)
	if err == nil && !control.NoLeaderElect {
		d.roster, err = servers.Watch(ctx, client)
	}
	if err != nil {
		return nil, err
	}
	d.cluster, d.addons, d.health = cluster, addons, health.Checker{Cluster: cluster, Client: client}
	d.events = kubeclient.EventsFor(ctx, client, d.addons.Scheme, corev1.EventSource{Component: "deploy", Host: server})
	d.watches, err = newWatches(d, api)
	return d, err
}

func (d *deployer) wakeAll() {
	for _, name := range d.watches.addonNames() {
		d.queue.Add(name)
	}
}
