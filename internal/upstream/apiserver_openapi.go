package upstream

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/emicklei/go-restful/v3"
	"k8s.io/apiserver/pkg/endpoints/openapi"
	generic "k8s.io/apiserver/pkg/server"
	"k8s.io/apiserver/pkg/server/mux"
	"k8s.io/apiserver/pkg/server/routes"
	"k8s.io/component-base/version"
	"k8s.io/kube-openapi/pkg/common"
	"k8s.io/kube-openapi/pkg/common/restfuladapter"
	"k8s.io/kube-openapi/pkg/handler3"
)

// documentLife is how long an OpenAPI document stays in memory after its last use.
const documentLife = 2 * time.Minute

// deferOpenAPI prepares a configuration for serveOpenAPIOnDemand.
func deferOpenAPI(config *generic.Config) {
	config.SkipOpenAPIInstallation = true
	// The first builder would fill these in with a closure that keeps all its definitions alive.
	byRoute := func(route common.Route) (string, []string, error) {
		adapter, is := route.(*restfuladapter.RouteAdapter)
		if !is {
			return "", nil, fmt.Errorf("%s is not one of the apiserver's routes", route.Path())
		}
		return openapi.GetOperationIDAndTags(adapter.Route)
	}
	config.OpenAPIConfig.GetOperationIDAndTagsFromRoute = byRoute
	config.OpenAPIV3Config.GetOperationIDAndTagsFromRoute = byRoute
}

// serveOpenAPIOnDemand stands in for upstream's building of the built-in kinds'
// documents at start. They come from the same code, each when it is asked for.
func serveOpenAPIOnDemand(server *generic.GenericAPIServer, config *generic.Config, arguments []string) error {
	builder := routes.OpenAPI{Config: config.OpenAPIConfig, V3Config: config.OpenAPIV3Config}
	paths, container := server.Handler.NonGoRestfulMux, server.Handler.GoRestfulContainer
	paths.Handle("/openapi/v2", &onDemandHandler{build: func(into *mux.PathRecorderMux) {
		builder.InstallV2(container, into)
	}})

	// Clients cache a document by its URL, so the URL must change with the version and the arguments.
	edition := fmt.Sprintf("%X", sha256.Sum256(fmt.Appendf(nil, "%#v %q", version.Get(), arguments)))
	index := handler3.OpenAPIV3Discovery{Paths: map[string]handler3.OpenAPIV3DiscoveryGroupVersion{}}
	for _, service := range container.RegisteredWebServices() {
		path := "/openapi/v3" + service.RootPath()
		index.Paths[service.RootPath()[1:]] = handler3.OpenAPIV3DiscoveryGroupVersion{
			ServerRelativeURL: path + "?hash=" + edition,
		}
		document := &onDemandHandler{build: func(into *mux.PathRecorderMux) {
			builder.InstallV3(restful.NewContainer().Add(service), into)
		}}
		paths.UnlistedHandleFunc(path, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Vary", "Accept")
			if r.URL.Query().Get("hash") == edition {
				w.Header().Set("Cache-Control", "public, immutable")
				w.Header().Set("Expires", time.Now().AddDate(1, 0, 0).UTC().Format(http.TimeFormat))
			}
			// Upstream would redirect to the hash of the content.
			plain := r.Clone(r.Context())
			plain.URL.RawQuery = ""
			document.ServeHTTP(w, plain)
		})
	}
	listing, err := json.Marshal(index)
	paths.HandleFunc("/openapi/v3", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write(listing)
	})
	return err
}

// onDemandHandler is a handler that exists only while it is in use.
type onDemandHandler struct {
	build func(into *mux.PathRecorderMux)

	mu     sync.Mutex
	built  *mux.PathRecorderMux
	expiry *time.Timer
}

func (t *onDemandHandler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	t.handler().ServeHTTP(w, r)
}

func (t *onDemandHandler) handler() http.Handler {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.built == nil {
		built := mux.NewPathRecorderMux("openapi")
		t.build(built)
		t.built, t.expiry = built, time.AfterFunc(documentLife, func() {
			t.mu.Lock()
			defer t.mu.Unlock()
			t.built = nil
		})
	}
	t.expiry.Reset(documentLife)
	return t.built
}
