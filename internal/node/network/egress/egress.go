// Package egress sends the outside traffic of this node's pods through the addresses of their Egresses.
package egress

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"knarr/internal/base/atomicfile"
	"knarr/internal/base/kubeclient"
	"knarr/internal/base/retry"
	"knarr/internal/base/wakeup"
	"knarr/internal/node/network/egress/datapath"
	"knarr/internal/node/network/floating"
	"knarr/internal/node/network/localpods"
	"knarr/internal/protocol/holders"
	knarrv1 "knarr/pkg/apis/knarr/v1"
	"knarr/pkg/daemons/config"
)

const (
	// requestTimeout keeps a server that is out of reach from holding up repairs.
	requestTimeout = time.Second
	// resumeTime is how long an earlier run's plan stays in force while the holders are not known yet.
	resumeTime = 2 * time.Second
)

// Router keeps the node's rules and routes in step with the Egresses. Without any, it is one watch of their names.
type Router struct {
	log       *slog.Logger
	node      string
	api       *rest.Config
	client    kubernetes.Interface
	metadata  metadata.Interface
	addresses *floating.Keeper
	changed   wakeup.Signal

	// base has what every plan shares.
	base  datapath.Plan
	names *kubeclient.Vigil

	mu     sync.Mutex
	kernel kernel
	// watches is nil while no Egress exists.
	watches *watches
	// resumeUntil is zero until the first addresses are wanted.
	resumeUntil time.Time
	resumed     bool
	// reported is the problem on the Node, or nil if that is not known.
	reported *string
}

func resource() schema.GroupVersionResource {
	return knarrv1.GroupVersion().WithResource(knarrv1.EgressResource)
}

// Start keeps the plan of an earlier run in force. If a reboot has ended that plan,
// no pod reaches the outside until the Egresses are known again.
func Start(ctx context.Context, log *slog.Logger, node *config.Node, addresses *floating.Keeper) (*Router, error) {
	agent := &node.AgentConfig
	api, err := kubeclient.Config(agent.KubeConfigK3sController)
	if err != nil {
		return nil, err
	}
	client, clientErr := kubernetes.NewForConfig(api)
	names, namesErr := metadata.NewForConfig(api)
	if err := errors.Join(clientErr, namesErr); err != nil {
		return nil, err
	}
	r := &Router{
		log: log, node: agent.NodeName, api: api, client: client, metadata: names, addresses: addresses,
		changed: wakeup.New(), base: datapath.Plan{Cluster: agent.ClusterCIDRs}, kernel: newKernel(log, node),
	}
	// An outage is worth a warning only while there are Egresses, and then sync gives it.
	r.names = kubeclient.NewVigil(slog.New(slog.DiscardHandler), "the cluster's Egresses", names.Resource(resource()),
		&metav1.PartialObjectMetadata{}, r.changed.Raise)
	for _, services := range agent.ServiceCIDRs {
		r.base.API = append(r.base.API, services.Masked().Addr().Next())
	}
	if saved, found := atomicfile.ReadJSON[decided](savedPlan); found && len(saved.Cluster) > 0 {
		r.resumed = len(saved.Exits) > 0
		return r, r.kernel.apply(ctx, saved)
	}
	if atomicfile.Exists(r.kernel.usedMark) {
		// The Egresses may have gone since, so this must not keep the node from starting.
		if err := r.kernel.apply(ctx, decided{Plan: r.base}); err != nil {
			log.Warn("cannot hold back pods until the Egresses are known: " + err.Error())
		}
	}
	return r, nil
}

// Run works until ctx ends, and leaves the rules in place.
func (r *Router) Run(ctx context.Context) error {
	log := r.log
	if !atomicfile.Exists(r.kernel.usedMark) {
		log = slog.New(slog.DiscardHandler)
	}
	// A starting server may not list the kind yet, which says nothing about its objects.
	err := retry.Until(ctx, log, "the API to serve Egresses", func() error {
		return kubeclient.CheckServed(ctx, r.api, resource())
	})
	if err := errors.Join(err, r.names.AwaitAccess(ctx), kubeclient.OnChange(r.names, r.changed.Raise)); err != nil {
		return err
	}
	go r.names.RunWithContext(ctx)
	r.addresses.OnChange(r.changed.Raise)
	for cache.WaitFor(ctx, "", r.names.HasSyncedChecker()) {
		var took time.Duration
		err := retry.Until(ctx, r.log, "the Egresses to take effect", func() error {
			defer func(start time.Time) { took = time.Since(start) }(time.Now())
			return r.sync(ctx)
		})
		// Pausing for as long as the sync took limits this loop to half a core.
		if err != nil || !retry.Pause(ctx, min(took, time.Second)) || !r.changed.Await(ctx) {
			return err
		}
	}
	return nil
}

func (r *Router) sync(ctx context.Context) (err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.kernel.plan == nil && !r.knowsOfEgress() {
		// Should the watch have missed the first Egress, Admit finds it.
		return r.stop(ctx)
	}
	behind := confirm(ctx, r.names)
	names := kubeclient.Cached[metav1.Object](r.names.GetStore())
	switch {
	case len(names) == 0 && behind != nil:
		return behind
	case len(names) == 0:
		return r.stop(ctx)
	case r.watches == nil:
		if err := r.holdNewPods(ctx); err != nil {
			return err
		}
		r.watches, err = r.startWatches(ctx)
		if err != nil {
			return err
		}
	}
	if !r.watches.synced() {
		return errors.New("the Egresses, nodes, pods and namespaces have not been listed yet")
	}
	if behind == nil {
		behind = confirm(ctx, r.watches.namespaces)
	}
	return r.route(ctx, names, behind)
}

func (r *Router) knowsOfEgress() bool { return len(r.names.GetStore().ListKeys()) > 0 }

// confirm fails while a watch may be behind.
func confirm(ctx context.Context, watched *kubeclient.Vigil) error {
	if !watched.Stale() {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	return watched.Confirm(ctx)
}

// route admits no new pod while it may be behind, which an error other than nil says.
func (r *Router) route(ctx context.Context, names []metav1.Object, behind error) (err error) {
	v := view{node: r.node, holders: r.addresses}
	v.attached, err = localpods.List()
	if err != nil {
		return err
	}
	v.nodes = kubeclient.Cached[*corev1.Node](r.watches.nodes.GetStore())
	v.pods = kubeclient.Cached[metav1.Object](r.watches.pods.GetStore())
	v.namespaces = kubeclient.Cached[metav1.Object](r.watches.namespaces.GetStore())
	// Read last, so that they are no older than the pods.
	v.egresses = kubeclient.Cached[*knarrv1.Egress](r.watches.egresses.GetStore())
	if behind == nil && !haveSameSpecs(names, v.egresses) {
		behind = errors.New("a change to them has not arrived yet")
	}
	owners := v.attached
	if behind != nil {
		v.attached, owners = r.kernel.plan.admitted(v.attached), r.kernel.plan.Owners
	}
	wants := v.wants()
	r.addresses.Want(holders.Egress, wants)
	if r.awaitsHolders(wants) {
		return errors.New("their holders are not known yet")
	}
	plan := v.fill(r.base)
	if len(plan.Own) == 0 {
		return errors.New("this node has no pod subnet yet")
	}
	if err := r.kernel.apply(ctx, decided{plan, owners}); err != nil {
		return errors.Join(err, r.report(ctx, err))
	}
	return errors.Join(behind, r.report(ctx, r.kernel.problem), r.kernel.curableProblem())
}

// awaitsHolders keeps a restart of knarr from interrupting the traffic.
func (r *Router) awaitsHolders(wants []floating.Want) bool {
	if r.resumeUntil.IsZero() {
		r.resumeUntil = time.Now().Add(resumeTime)
	}
	r.resumed = r.resumed && time.Now().Before(r.resumeUntil) && slices.ContainsFunc(wants, func(want floating.Want) bool {
		holder := r.addresses.Holder(want.Address)
		return holder == "" || holder == r.node && !r.addresses.Holds(want.Address)
	})
	return r.resumed
}

func (r *Router) stop(ctx context.Context) error {
	if r.watches != nil {
		r.watches.stop()
		r.watches = nil
		r.addresses.Want(holders.Egress, nil)
	}
	if err := r.kernel.clear(ctx); err != nil || r.reported == nil {
		return err
	}
	return r.report(ctx, nil)
}

// report puts the problem on the Node, from where it gets into the status of each Egress.
func (r *Router) report(ctx context.Context, problem error) error {
	var text string
	if problem != nil {
		text = problem.Error()
	}
	if r.reported != nil && *r.reported == text {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	err := kubeclient.AnnotateNode(ctx, r.client, r.node,
		kubeclient.Annotations{knarrv1.EgressProblemAnnotation: kubeclient.UnlessEmpty(text)})
	if err == nil {
		r.reported = &text
	}
	return err
}
