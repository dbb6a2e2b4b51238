package apidocs

import (
	"encoding/json"
	"maps"
	"net/http"
	"path"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/emicklei/go-restful/v3"
	"k8s.io/apiextensions-apiserver/pkg/controller/openapi/builder"
	"k8s.io/apiserver/pkg/server/mux"
	"k8s.io/apiserver/pkg/server/routes"
	"k8s.io/klog/v2"
	"k8s.io/kube-openapi/pkg/handler3"
	"k8s.io/kube-openapi/pkg/spec3"
)

const v3Path = "/openapi/v3"

// v3Handler serves the index and the documents of the built-in groups and of the CRDs.
type v3Handler struct {
	edition string
	catalog *catalog
	// The documents are listed by their path in the index, such as apis/apps/v1.
	builtIn map[string]*document
	// isCurrent spares the work for the aggregator, which reads the index every second.
	isCurrent atomic.Bool

	mu        sync.Mutex
	documents map[string]*document
	index     []byte
}

func (h *v3Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	documents, index, err := h.current()
	found := documents[strings.TrimPrefix(r.URL.Path, v3Path+"/")]
	switch {
	case err != nil:
		unavailable(w, r, err)
	case r.URL.Path == v3Path:
		w.Header().Set("Content-Type", jsonType)
		_, _ = w.Write(index)
	case found == nil:
		http.NotFound(w, r)
	default:
		found.ServeHTTP(w, r)
	}
}

func (h *v3Handler) current() (documents map[string]*document, index []byte, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if wasCurrent := h.isCurrent.Swap(true); !wasCurrent {
		err = h.refresh()
	}
	if err != nil {
		h.isCurrent.Store(false)
	}
	return h.documents, h.index, err
}

func (h *v3Handler) refresh() error {
	all, err := h.catalog.list()
	if err != nil {
		return err
	}
	groups := map[string][]definition{}
	for _, crd := range all {
		for _, version := range crd.servedVersions() {
			name := path.Join("apis", crd.Spec.Group, version)
			groups[name] = append(groups[name], crd)
		}
	}
	documents := map[string]*document{}
	for name, crds := range groups {
		edition := editionOf(h.edition, crds)
		documents[name] = h.documents[name]
		if documents[name] == nil || documents[name].edition != edition {
			documents[name] = v3Document(edition, func() ([]byte, error) { return customV3(crds, path.Base(name)) })
		}
	}
	maps.Copy(documents, h.builtIn)
	index := handler3.OpenAPIV3Discovery{Paths: map[string]handler3.OpenAPIV3DiscoveryGroupVersion{}}
	for name, document := range documents {
		address := v3Path + "/" + name + "?hash=" + document.edition
		index.Paths[name] = handler3.OpenAPIV3DiscoveryGroupVersion{ServerRelativeURL: address}
	}
	h.documents = documents
	h.index, err = json.Marshal(index)
	return err
}

func v3Document(edition string, build func() ([]byte, error)) *document {
	return &document{format: format{"v3", v3Protobuf}, edition: edition, build: build}
}

func builtInV3(installer routes.OpenAPI, service *restful.WebService) ([]byte, error) {
	paths := mux.NewPathRecorderMux("openapi")
	installer.InstallV3(restful.NewContainer().Add(service), paths)
	return download(paths, v3Path+service.RootPath())
}

// customV3 leaves out a CRD that cannot be described, as upstream does.
func customV3(crds []definition, version string) ([]byte, error) {
	var parts []*spec3.OpenAPI
	merged := &spec3.OpenAPI{}
	for _, crd := range crds {
		part, err := builder.BuildOpenAPIV3(crd.CustomResourceDefinition, version, builderOptions(false))
		if err == nil {
			part, err = builder.MergeSpecsV3(append(parts, part)...)
		}
		if err != nil {
			klog.ErrorS(err, "OpenAPI v3 leaves out a CRD", "crd", crd.Name)
			continue
		}
		merged, parts = part, []*spec3.OpenAPI{part}
	}
	return json.Marshal(merged)
}
