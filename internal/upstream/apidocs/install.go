package apidocs

import (
	"fmt"
	"net/http"
	"slices"

	listers "k8s.io/apiextensions-apiserver/pkg/client/listers/apiextensions/v1"
	"k8s.io/apiserver/pkg/endpoints/openapi"
	generic "k8s.io/apiserver/pkg/server"
	"k8s.io/apiserver/pkg/server/routes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/kube-openapi/pkg/common"
	"k8s.io/kube-openapi/pkg/common/restfuladapter"
)

// Publisher stands in for upstream's building of documents at start and at each change of a CRD.
type Publisher struct {
	v2 v2Handler
}

// Prepare changes the configurations of the apiserver's three servers before they are built.
func Prepare(aggregator, kubeAPIs, extensions *generic.Config) *Publisher {
	kubeAPIs.SkipOpenAPIInstallation, extensions.SkipOpenAPIInstallation = true, true
	// The first builder would fill these in with a closure that keeps all its definitions alive.
	kubeAPIs.OpenAPIConfig.GetOperationIDAndTagsFromRoute = operationOf
	kubeAPIs.OpenAPIV3Config.GetOperationIDAndTagsFromRoute = operationOf

	p := &Publisher{}
	p.v2.installer = routes.OpenAPI{Config: kubeAPIs.OpenAPIConfig, V3Config: kubeAPIs.OpenAPIV3Config}
	buildChain := aggregator.BuildHandlerChainFunc
	aggregator.BuildHandlerChainFunc = func(api http.Handler, config *generic.Config) http.Handler {
		return buildChain(p.withV2(api), config)
	}
	return p
}

func operationOf(route common.Route) (id string, tags []string, err error) {
	adapter, is := route.(*restfuladapter.RouteAdapter)
	if !is {
		return "", nil, fmt.Errorf("%s is not one of the apiserver's routes", route.Path())
	}
	return openapi.GetOperationIDAndTags(adapter.Route)
}

func (p *Publisher) withV2(aggregatorAPI http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != v2Path {
			aggregatorAPI.ServeHTTP(w, r)
			return
		}
		current, err := p.v2.current(aggregatorAPI)
		if err != nil {
			unavailable(w, r, err)
			return
		}
		current.ServeHTTP(w, r)
	})
}

// Install must be called once the servers have all their APIs, and before they run.
// Clients cache a document by its URL, so edition must change with the program and its arguments.
func (p *Publisher) Install(
	kubeAPIs, extensions *generic.APIServerHandler, crds cache.SharedIndexInformer, edition string,
) error {
	published := &catalog{crds: listers.NewCustomResourceDefinitionLister(crds.GetIndexer())}
	p.v2.kubeAPIs, p.v2.extensions, p.v2.catalog = kubeAPIs.GoRestfulContainer, extensions.GoRestfulContainer, published
	kubeAPIs.NonGoRestfulMux.HandleFunc(v2Path, emptyV2)
	extensions.NonGoRestfulMux.HandleFunc(v2Path, emptyV2)

	v3 := &v3Handler{edition: edition, catalog: published, builtIn: map[string]*document{}}
	for _, service := range slices.Concat(p.v2.extensions.RegisteredWebServices(), p.v2.kubeAPIs.RegisteredWebServices()) {
		build := func() ([]byte, error) { return builtInV3(p.v2.installer, service) }
		v3.builtIn[service.RootPath()[1:]] = v3Document(editionOf(edition, nil), build)
	}
	kubeAPIs.NonGoRestfulMux.Handle(v3Path, v3)
	kubeAPIs.NonGoRestfulMux.HandlePrefix(v3Path+"/", v3)
	// With no index, the aggregator would convert this server's v2 document.
	extensions.NonGoRestfulMux.HandleFunc(v3Path, func(w http.ResponseWriter, _ *http.Request) {
		_, _ = w.Write([]byte(`{"paths":{}}`))
	})
	changed := func(any) { v3.isCurrent.Store(false) }
	_, err := crds.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: changed, DeleteFunc: changed, UpdateFunc: func(_, crd any) { changed(crd) },
	})
	return err
}
