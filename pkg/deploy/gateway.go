package deploy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/tools/cache"

	"knarr/internal/addon/gatewayapi"
	"knarr/internal/base/kubeclient"
	"knarr/internal/base/retry"
	"knarr/internal/base/wakeup"
	"knarr/internal/release/payload"
	k3sv1 "knarr/pkg/apis/k3s/v1"
	"knarr/pkg/daemons/config"
)

// gatewayKeeper installs Gateway API's CRDs when they are needed, and has Traefik serve its
// Gateways. It watches nothing until the cluster has those CRDs or the packaged Traefik.
type gatewayKeeper struct {
	d       *deployer
	control *config.Control
	client  dynamic.Interface
	changed wakeup.Signal
	// waiter says which manifest waits for one of the kinds.
	waiter atomic.Pointer[string]

	gateways, chart, chartConfig lazyWatch
	// checked says that the cluster's CRDs have been compared with the packaged ones.
	checked bool
}

func (g *gatewayKeeper) run(ctx context.Context) {
	for ctx.Err() == nil {
		// This fails only when ctx ends.
		_ = retry.Until(ctx, g.d.log, "Gateway API to be set up", func() error { return g.sync(ctx) })
		g.changed.Await(ctx)
	}
}

func (g *gatewayKeeper) sync(ctx context.Context) error {
	_, served, _ := g.d.watches.definitions.GetStore().GetByKey(gatewayapi.GatewayCRD)
	hasTraefik := hasPackagedTraefik(g.control)
	gateways := schema.GroupVersionResource{Group: gatewayapi.Group, Version: "v1", Resource: "gateways"}
	err := errors.Join(
		g.follow(ctx, &g.gateways, served, gateways, ""),
		g.follow(ctx, &g.chart, hasTraefik && served, helmResource("helmcharts"), traefikName),
		g.follow(ctx, &g.chartConfig, hasTraefik, helmResource("helmchartconfigs"), traefikName),
	)
	if err != nil {
		return err
	}
	configured := slices.ContainsFunc(g.chartConfig.objects(), enablesGatewayProvider)
	return errors.Join(g.syncCRDs(ctx, served, configured), g.syncTraefik(ctx, configured))
}

func (g *gatewayKeeper) syncCRDs(ctx context.Context, served, configured bool) error {
	var reason string
	waiter := g.waiter.Load()
	switch {
	case g.control.Disabled(config.AddonGatewayAPI):
		return nil
	case waiter != nil:
		reason = *waiter
	case !served && configured:
		reason = "Traefik's Gateway provider needs them"
	case !served && slices.Contains(g.control.Enables, config.AddonGatewayAPI):
		reason = "the server has --enable " + config.AddonGatewayAPI
	case !served || g.checked:
		return nil
	}
	if !served {
		if err := g.awaitOwnCRDs(ctx); err != nil {
			return err
		}
	}
	crds := gatewayapi.CRDs{Log: g.d.log, Objects: g.client, Metadata: g.d.watches.metadata, Open: payload.OpenGatewayAPI}
	if err := crds.Ensure(ctx, reason); err != nil {
		return err
	}
	g.checked = true
	g.waiter.Store(nil)
	return nil
}

// awaitOwnCRDs fails while the user's own CRDs may be on their way, in a manifest or a chart.
// A team's file does not count, since its account may never be allowed to create them.
func (g *gatewayKeeper) awaitOwnCRDs(ctx context.Context) error {
	retry.Pause(ctx, ingressSettleTime)
	crd := k3sv1.ObjectReference{
		APIVersion: "apiextensions.k8s.io/v1", Kind: "CustomResourceDefinition", Name: gatewayapi.GatewayCRD,
	}
	if addons := g.d.unlimitedDeclaring(crd.Key()); len(addons) > 0 {
		return fmt.Errorf("its CRDs are to come from %s", g.d.tracker.pathOf(addons[0]))
	}
	if g.control.DisableHelmController {
		return nil
	}
	charts, err := g.client.Resource(helmResource("helmcharts")).List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	for _, chart := range charts.Items {
		if chart.GetName() != traefikName && isInstalling(&chart) {
			return fmt.Errorf("the HelmChart %s is being installed, and may bring its own CRDs", chart.GetName())
		}
	}
	return nil
}

// isInstalling is false once an attempt has failed, perhaps for lack of these CRDs.
func isInstalling(object *unstructured.Unstructured) bool {
	var chart struct {
		Status struct {
			Conditions []metav1.Condition `json:"conditions"`
		} `json:"status"`
	}
	err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &chart)
	ready := meta.FindStatusCondition(chart.Status.Conditions, "Ready")
	return err == nil && (ready == nil || ready.Reason == "Progressing")
}

// lazyWatch is an informer that runs only while it is wanted.
type lazyWatch struct {
	informer cache.SharedIndexInformer
	stop     context.CancelFunc
}

func (w *lazyWatch) synced() bool { return w.informer != nil && w.informer.HasSynced() }

func (w *lazyWatch) objects() []*unstructured.Unstructured {
	if !w.synced() {
		return nil
	}
	return kubeclient.Cached[*unstructured.Unstructured](w.informer.GetStore())
}

// follow starts or stops a watch. A name narrows it to that object in kube-system.
func (g *gatewayKeeper) follow(
	ctx context.Context, w *lazyWatch, wanted bool, resource schema.GroupVersionResource, name string,
) error {
	if !wanted && w.informer != nil {
		w.stop()
		*w = lazyWatch{}
	}
	if !wanted || w.informer != nil {
		return nil
	}
	informer := dynamicinformer.NewFilteredDynamicInformer(g.client, resource, "", 0, nil, func(o *metav1.ListOptions) {
		if name != "" {
			o.FieldSelector = "metadata.namespace=" + metav1.NamespaceSystem + ",metadata.name=" + name
		}
	}).Informer()
	// The kind may not be established yet.
	err := informer.SetWatchErrorHandler(func(*cache.Reflector, error) {})
	if err := cmp.Or(err, kubeclient.OnChange(informer, g.changed.Raise)); err != nil {
		return err
	}
	ctx, w.stop = context.WithCancel(ctx)
	w.informer = informer
	go informer.RunWithContext(ctx)
	go func() {
		cache.WaitFor(ctx, "", informer.HasSyncedChecker())
		g.changed.Raise()
	}()
	return nil
}
