package apidocs

import (
	"net/http"
	"sync"

	"github.com/emicklei/go-restful/v3"
	"k8s.io/apiextensions-apiserver/pkg/controller/openapi/builder"
	"k8s.io/apiserver/pkg/server/mux"
	"k8s.io/apiserver/pkg/server/routes"
	"k8s.io/klog/v2"
	"k8s.io/kube-openapi/pkg/aggregator"
	"k8s.io/kube-openapi/pkg/handler"
	"k8s.io/kube-openapi/pkg/validation/spec"
)

const v2Path = "/openapi/v2"

// v2Handler serves the one document of all APIs. Upstream's aggregator keeps whatever it
// has merged, so it is left with only its own kinds and those of APIServices.
type v2Handler struct {
	installer            routes.OpenAPI
	kubeAPIs, extensions *restful.Container
	catalog              *catalog

	mu     sync.Mutex
	latest *document
}

// emptyV2 is what the aggregator gets from the other two servers.
func emptyV2(w http.ResponseWriter, _ *http.Request) {
	_, _ = w.Write([]byte(`{"swagger":"2.0"}`))
}

func (h *v2Handler) current(aggregatorAPI http.Handler) (*document, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	aggregated, err := download(aggregatorAPI, v2Path)
	if err != nil {
		return nil, err
	}
	crds, err := h.catalog.list()
	if err != nil {
		return nil, err
	}
	edition := editionOf(string(aggregated), crds)
	if h.latest == nil || h.latest.edition != edition {
		build := func() ([]byte, error) { return h.build(aggregated, crds) }
		h.latest = &document{format: format{"v2", v2Protobuf}, edition: edition, build: build}
	}
	return h.latest, nil
}

func (h *v2Handler) build(aggregatedJSON []byte, crds []definition) ([]byte, error) {
	aggregated := &spec.Swagger{}
	if err := aggregated.UnmarshalJSON(aggregatedJSON); err != nil {
		return nil, err
	}
	extensions, err := builder.MergeSpecs(h.builtIn(h.extensions), customV2(crds)...)
	if err != nil {
		return nil, err
	}
	merged := *aggregated
	merged.Paths, merged.Definitions, merged.Parameters = nil, nil, nil
	// Of two that conflict, the earlier keeps its path or its name.
	for _, part := range []*spec.Swagger{h.builtIn(h.kubeAPIs), extensions, aggregated} {
		if err := aggregator.MergeSpecsIgnorePathConflictRenamingDefinitionsAndParameters(&merged, part); err != nil {
			return nil, err
		}
	}
	return merged.MarshalJSON()
}

func (h *v2Handler) builtIn(services *restful.Container) *spec.Swagger {
	_, built := h.installer.InstallV2(services, mux.NewPathRecorderMux("openapi"))
	return built
}

// customV2 leaves out a CRD that cannot be described, as upstream does.
func customV2(crds []definition) (parts []*spec.Swagger) {
	for _, crd := range crds {
		for _, version := range crd.servedVersions() {
			part, err := builder.BuildOpenAPIV2(crd.CustomResourceDefinition, version, builderOptions(true))
			if err != nil {
				klog.ErrorS(err, "OpenAPI v2 leaves out a CRD", "crd", crd.Name)
				continue
			}
			part.Definitions = handler.PruneDefaults(part.Definitions)
			parts = append(parts, part)
		}
	}
	return parts
}
