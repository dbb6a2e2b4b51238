package upstream

import (
	"context"
	"errors"
	"reflect"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/server/flagz"
	"k8s.io/apiserver/pkg/server/mux"
	"k8s.io/apiserver/pkg/server/statusz"
	"k8s.io/apiserver/pkg/util/feature"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/component-base/compatibility"
	"k8s.io/component-base/configz"
	"k8s.io/component-base/metrics/prometheus/slis"
	zpages "k8s.io/component-base/zpages/features"
	genericmanager "k8s.io/controller-manager/app"
	"k8s.io/controller-manager/pkg/clientbuilder"
	"k8s.io/controller-manager/pkg/healthz"
	published "k8s.io/kube-controller-manager/config/v1alpha1"
	manager "k8s.io/kubernetes/cmd/kube-controller-manager/app"
	managerconfig "k8s.io/kubernetes/cmd/kube-controller-manager/app/config"
	conversion "k8s.io/kubernetes/pkg/controller/apis/config/v1alpha1"
)

// runManager stands in for upstream's Run, which builds every controller at once, on informers of its own.
func runManager(ctx context.Context, c *managerconfig.CompletedConfig, shared *SharedInformers) error {
	c.EventBroadcaster.StartStructuredLogging(0)
	c.EventBroadcaster.StartRecordingToSink(&coreclient.EventSinkImpl{Interface: c.Client.CoreV1().Events("")})
	defer c.EventBroadcaster.Shutdown()
	health := healthz.NewMutableHealthzHandler()
	paths, err := serveManager(ctx, c, health)
	if err != nil {
		return err
	}
	root := clientbuilder.SimpleControllerClientBuilder{ClientConfig: c.Kubeconfig}
	var clients clientbuilder.ControllerClientBuilder = root
	if c.ComponentConfig.KubeCloudShared.UseServiceAccountCredentials {
		anonymous := rest.AnonymousClientConfig(c.Kubeconfig)
		clients = clientbuilder.NewDynamicClientBuilder(anonymous, c.Client.CoreV1(), metav1.NamespaceSystem)
	}
	common, err := manager.CreateControllerContext(ctx, c, root, clients)
	if err != nil {
		return err
	}
	// The namespace controller relies on a resync period that is shorter than the apiserver's.
	shared.lend(common.InformerFactory, c.Kubeconfig.Host, common.ResyncPeriod(), reflect.TypeFor[*corev1.Namespace]())

	descriptors := manager.NewControllerDescriptors()
	deferred, err := deferControllers(common, root, descriptors)
	if err != nil {
		return err
	}
	controllers, err := manager.BuildControllers(ctx, common, descriptors, paths, health)
	if err != nil {
		return err
	}
	for _, controller := range deferred {
		health.AddHealthChecker(healthz.NamedPingChecker(controller.Name()))
		controllers = append(controllers, controller)
	}
	common.ObjectOrMetadataInformerFactory.Start(ctx.Done())
	close(common.InformersStarted)
	if !manager.RunControllers(ctx, common, controllers, manager.ControllerStartJitter, c.ControllerShutdownTimeout) {
		return errors.New("the controllers did not stop in time")
	}
	<-ctx.Done()
	return nil
}

// serveManager opens the controller-manager's port. paths is nil if it has none.
func serveManager(
	ctx context.Context, c *managerconfig.CompletedConfig, health *healthz.MutableHealthzHandler,
) (paths *mux.PathRecorderMux, err error) {
	if err := publishManagerConfig(c); err != nil || c.SecureServing == nil {
		return nil, err
	}
	paths = genericmanager.NewBaseHandler(&c.ComponentConfig.Generic.Debugging, health)
	slis.SLIMetricsWithReset{}.Install(paths)
	if feature.DefaultFeatureGate.Enabled(zpages.ComponentFlagz) && c.Flagz != nil {
		flagz.Install(paths, ManagerName, c.Flagz)
	}
	if feature.DefaultFeatureGate.Enabled(zpages.ComponentStatusz) {
		version := c.ComponentGlobalsRegistry.EffectiveVersionFor(compatibility.DefaultKubeComponent)
		statusz.Install(paths, ManagerName, statusz.NewRegistry(version, statusz.WithListedPaths(paths.ListedPaths())))
	}
	guarded := genericmanager.BuildHandlerChain(paths, &c.Authorization, &c.Authentication)
	_, _, err = c.SecureServing.Serve(guarded, 0, ctx.Done())
	return paths, err
}

// publishManagerConfig puts the settings on /configz.
func publishManagerConfig(c *managerconfig.CompletedConfig) error {
	var settings published.KubeControllerManagerConfiguration
	err := conversion.Convert_config_KubeControllerManagerConfiguration_To_v1alpha1_KubeControllerManagerConfiguration(
		&c.ComponentConfig, &settings, nil)
	if err != nil {
		return err
	}
	settings.SetGroupVersionKind(published.SchemeGroupVersion.WithKind("KubeControllerManagerConfiguration"))
	entry, err := configz.New(manager.ConfigzName)
	if err != nil {
		return err
	}
	return entry.Set(&settings)
}
