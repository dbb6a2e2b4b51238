package upstream

import (
	"context"
	"errors"
	"fmt"
	"time"

	generic "k8s.io/apiserver/pkg/server"
	"k8s.io/component-base/version"
	"k8s.io/kubernetes/cmd/kube-apiserver/app"

	"knarr/internal/upstream/apidocs"
	"knarr/internal/upstream/crds"
)

// deferUnused puts off OpenAPI documents and the serving state of custom kinds until they are
// needed. It changes a configuration, and attach then changes the servers that are built from it.
func deferUnused(
	ctx context.Context, config *app.Config, arguments []string,
) (attach func(kubeAPIs *generic.GenericAPIServer) error) {
	extensionsConfig := &config.ApiExtensions.GenericConfig.Config
	builtIn := config.KubeAPIs.ControlPlane.Generic
	documents := apidocs.Prepare(&config.Aggregator.GenericConfig.Config, builtIn, extensionsConfig)
	edition := fmt.Sprintf("%#v %q", version.Get(), arguments)
	borrowed := crds.BorrowInformer(config.Aggregator)
	compactor := &crds.Compactor{}
	extensionsConfig.RESTOptionsGetter = compactor.Storage(extensionsConfig.RESTOptionsGetter)

	return func(kubeAPIs *generic.GenericAPIServer) error {
		extensions, found := kubeAPIs.NextDelegate().(*generic.GenericAPIServer)
		if !found {
			return errors.New("upstream's chain of API servers has changed")
		}
		informer, err := borrowed()
		if err != nil {
			return err
		}
		dormant := &crds.Dormant{
			Next:                extensions.UnprotectedHandler(),
			MinRequestTimeout:   time.Duration(extensionsConfig.MinRequestTimeout) * time.Second,
			MaxRequestBodyBytes: extensionsConfig.MaxRequestBodyBytes,
		}
		// Requests get here once they are authorized, and neither an APIService nor a built-in group has claimed them.
		kubeAPIs.Handler.NonGoRestfulMux.NotFoundHandler(dormant)
		// Requests are served for a while after ctx ends.
		serving, stop := context.WithCancel(context.WithoutCancel(ctx))
		extensions.RegisterDestroyFunc(stop)
		return errors.Join(
			informer.SetTransform(compactor.Transform),
			dormant.Start(serving, informer, config.ApiExtensions.ExtraConfig.CRDRESTOptionsGetter),
			documents.Install(kubeAPIs.Handler, extensions.Handler, informer, edition),
		)
	}
}
