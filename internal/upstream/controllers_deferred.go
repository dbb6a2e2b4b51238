package upstream

import (
	"context"
	"fmt"
	"sync"
	"time"

	"k8s.io/apiserver/pkg/util/feature"
	"k8s.io/client-go/tools/cache"
	"k8s.io/controller-manager/pkg/clientbuilder"
	"k8s.io/klog/v2"
	manager "k8s.io/kubernetes/cmd/kube-controller-manager/app"
	"k8s.io/kubernetes/cmd/kube-controller-manager/names"

	"knarr/internal/base/retry"
	"knarr/internal/base/wakeup"
)

const rebuildDelay = 2 * time.Second

// buildFunc makes a controller, and returns what runs it. That is nil if the settings turn the controller off.
type buildFunc func(context.Context, manager.ControllerContext) (run func(context.Context), err error)

// deferredController is built and started when the first object appears that gives it work. From there on it is like a
// controller that has been restarted: it begins with everything that is in the informers.
type deferredController struct {
	name, account string
	build         buildFunc
	common        manager.ControllerContext
	// building is shared, since constructors read an informer's indexers without its lock.
	building *sync.Mutex

	needed wakeup.Signal
	// unwatch removes the handlers that raise needed.
	unwatch []func() error
}

// deferControllers takes those controllers out of descriptors that can wait for their first object. Call it before the
// informers start.
func deferControllers(
	common manager.ControllerContext, root clientbuilder.ControllerClientBuilder,
	descriptors map[string]*manager.ControllerDescriptor,
) (deferred []*deferredController, err error) {
	own := map[string]buildFunc{names.ValidatingAdmissionPolicyStatusController: buildPolicyStatus}
	own[names.ServiceAccountTokenController], err = tokenBuilder(common, root)
	if err != nil {
		return nil, err
	}
	var building sync.Mutex
	for name, triggers := range controllerTriggers(&common.ComponentConfig) {
		descriptor, known := descriptors[name]
		if !known {
			return nil, fmt.Errorf("upstream no longer has a %s", name)
		}
		delete(descriptors, name)
		if !isEnabled(common, descriptor) {
			continue
		}
		build, isOwn := own[name]
		if !isOwn {
			build = upstreamBuilder(descriptor)
		}
		controller := &deferredController{
			name: name, account: accountOf(name), build: build, common: common,
			building: &building, needed: wakeup.New(),
		}
		for _, trigger := range triggers {
			if err := controller.watch(trigger); err != nil {
				return nil, err
			}
		}
		deferred = append(deferred, controller)
	}
	return deferred, nil
}

func isEnabled(common manager.ControllerContext, descriptor *manager.ControllerDescriptor) bool {
	for _, gate := range descriptor.GetRequiredFeatureGates() {
		if !feature.DefaultFeatureGate.Enabled(gate) {
			return false
		}
	}
	// Upstream runs the token controller whatever --controllers says.
	return descriptor.Name() == names.ServiceAccountTokenController || common.IsControllerEnabled(descriptor)
}

func upstreamBuilder(descriptor *manager.ControllerDescriptor) buildFunc {
	return func(ctx context.Context, common manager.ControllerContext) (func(context.Context), error) {
		controller, err := descriptor.BuildController(ctx, common)
		if controller == nil {
			return nil, err
		}
		return controller.Run, err
	}
}

func (d *deferredController) watch(t trigger) error {
	source, err := d.common.InformerFactory.ForResource(t.resource)
	if err != nil {
		return err
	}
	check := func(object any) {
		if t.matches(object) {
			d.needed.Raise()
		}
	}
	handler, err := source.Informer().AddEventHandlerWithResyncPeriod(cache.ResourceEventHandlerFuncs{
		AddFunc: check, UpdateFunc: func(_, object any) { check(object) },
	}, t.resync)
	d.unwatch = append(d.unwatch, func() error { return source.Informer().RemoveEventHandler(handler) })
	return err
}

func (d *deferredController) Name() string { return d.name }

func (d *deferredController) Run(ctx context.Context) {
	log := klog.FromContext(ctx)
	// This makes the account now, as upstream would. Later, a quota or an admission policy might refuse it.
	if d.account != "" {
		if _, err := d.common.ClientBuilder.Config(d.account); err != nil {
			log.Info("Cannot make a controller's account yet", "controller", d.name, "err", err)
		}
	}
	if !d.needed.Await(ctx) {
		return
	}
	for _, remove := range d.unwatch {
		if err := remove(); err != nil {
			log.Error(err, "Cannot remove a handler", "controller", d.name)
		}
	}
	log.Info("Starting a controller for its first object", "controller", d.name)
	run, err := d.tryBuild(ctx)
	// The settings have been checked, so what fails here is a request to the API.
	for err != nil {
		log.Error(err, "Cannot start a controller", "controller", d.name)
		if !retry.Pause(ctx, rebuildDelay) {
			return
		}
		run, err = d.tryBuild(ctx)
	}
	if run != nil {
		run(ctx)
	}
}

func (d *deferredController) tryBuild(ctx context.Context) (run func(context.Context), err error) {
	d.building.Lock()
	defer d.building.Unlock()
	gate, common := newHandlerGate(), d.common
	common.InformerFactory = gatedFactory{d.common.InformerFactory, gate}
	run, err = d.build(ctx, common)
	gate.settle(err == nil)
	common.ObjectOrMetadataInformerFactory.Start(ctx.Done())
	return run, err
}
