package deploy

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"

	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"knarr/internal/addon/gatewayapi"
	"knarr/internal/addon/source"
	"knarr/internal/base/kubeclient"
	"knarr/internal/base/retry"
	"knarr/internal/base/wakeup"
	"knarr/pkg/daemons/config"
)

// traefikIsDormant reports whether its manifest is yet to be written.
func traefikIsDormant(control *config.Control) bool {
	_, absent := os.Lstat(filepath.Join(control.ManifestsDir(), TraefikFile))
	return absent != nil && !slices.Contains(control.Enables, config.AddonTraefik)
}

// stageTraefikWhenNeeded returns once it has, or if it never will.
func (d *deployer) stageTraefikWhenNeeded(ctx context.Context, api *rest.Config, control *config.Control) error {
	if !traefikIsDormant(control) || control.DisableHelmController || source.Disabled(TraefikFile, control.Skips) {
		return nil
	}
	client, err := dynamic.NewForConfig(api)
	if err != nil {
		return err
	}
	reason, err := awaitTraefikNeed(ctx, client, d.waitingForTraefik)
	if reason == "" {
		return err
	}
	d.log.Info("deploying Traefik: " + reason)
	return retry.Until(ctx, d.log, "Traefik's manifest to be written", func() error {
		return stage(d.log, control, func(name string) bool { return name == TraefikFile })
	})
}

// awaitTraefikNeed returns the reason once the cluster needs Traefik, or "" when ctx ends.
// waiting delivers Gateways, and the objects of manifests that wait for a kind in traefikGroup.
func awaitTraefikNeed(ctx context.Context, client dynamic.Interface, waiting <-chan []byte) (string, error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	changed := wakeup.New()
	factory := dynamicinformer.NewDynamicSharedInformerFactory(client, 0)
	var sources []cache.SharedIndexInformer
	for _, resource := range []schema.GroupVersionResource{
		networkingv1.SchemeGroupVersion.WithResource("ingresses"),
		networkingv1.SchemeGroupVersion.WithResource("ingressclasses"),
		helmResource("helmcharts"), helmResource("helmchartconfigs"),
	} {
		source := factory.ForResource(resource).Informer()
		err := kubeclient.OnChange(source, changed.Raise)
		// The Helm kinds are being installed at this moment.
		if err := cmp.Or(err, source.SetWatchErrorHandler(func(*cache.Reflector, error) {})); err != nil {
			return "", err
		}
		sources = append(sources, source)
	}
	factory.Start(ctx.Done())
	factory.WaitForCacheSync(ctx.Done())
	for {
		var objects [][]byte
		select {
		case <-ctx.Done():
		case <-changed:
		case waiter := <-waiting:
			objects = append(objects, waiter)
		}
		if !retry.Pause(ctx, ingressSettleTime) {
			return "", nil
		}
		for _, source := range sources {
			for _, cached := range source.GetStore().List() {
				text, err := cached.(*unstructured.Unstructured).MarshalJSON()
				if err != nil {
					return "", err
				}
				objects = append(objects, text)
			}
		}
		if reason := TraefikNeed(objects); reason != "" {
			return reason, nil
		}
	}
}

// noteMissingKind never blocks: the object is tried again, and noted again.
func (d *deployer) noteMissingKind(object *source.Object) {
	switch object.Kind.Group {
	case traefikGroup:
		d.noteTraefikUser(object.JSON)
	case gatewayapi.Group:
		d.gateways.waiter.Store(new("the " + object.Kind.Kind + " " + object.Name + " needs them"))
		d.gateways.changed.Raise()
	}
}

func (d *deployer) noteTraefikUser(object []byte) {
	select {
	case d.waitingForTraefik <- object:
	default:
	}
}

// hasPackagedTraefik is false for a user's own file of that name.
func hasPackagedTraefik(control *config.Control) bool {
	dir := control.ManifestsDir()
	return !control.DisableHelmController && isPackaged(dir, filepath.Join(dir, TraefikFile))
}
