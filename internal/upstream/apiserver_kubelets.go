package upstream

import (
	"context"
	"net"
	"net/http"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apiserver/pkg/endpoints/openapi"
	generic "k8s.io/apiserver/pkg/server"
	"k8s.io/client-go/informers"
	"k8s.io/kube-openapi/pkg/validation/spec"
	"k8s.io/kubernetes/pkg/controlplane"
	kubelet "k8s.io/kubernetes/pkg/kubelet/client"
	metrics "k8s.io/metrics/pkg/apis/metrics/install"
)

// KubeletGetter asks a node's kubelet for a path, with the apiserver's credentials and by its route.
type KubeletGetter = func(ctx context.Context, node, path string) (*http.Response, error)

// APIInstaller adds an API group to the server of the built-in kinds, whose caches it may share.
type APIInstaller func(*generic.GenericAPIServer, informers.SharedInformerFactory, KubeletGetter) error

// nameMetricsKinds lets OpenAPI mark the kinds of metrics.k8s.io, which kubectl explain looks them up by.
func nameMetricsKinds(config *generic.Config) {
	scheme := runtime.NewScheme()
	metrics.Install(scheme)
	namer, builtIn := openapi.NewDefinitionNamer(scheme), config.OpenAPIConfig.GetDefinitionName
	name := func(definition string) (string, spec.Extensions) {
		if strings.HasPrefix(definition, "io.k8s.metrics.") {
			return namer.GetDefinitionName(definition)
		}
		return builtIn(definition)
	}
	config.OpenAPIConfig.GetDefinitionName, config.OpenAPIV3Config.GetDefinitionName = name, name
}

// installInto does nothing if there is no installer.
func (install APIInstaller) installInto(server *generic.GenericAPIServer, config *controlplane.Config) error {
	if install == nil {
		return nil
	}
	caches, settings := config.ControlPlane.VersionedInformers, config.KubeletClientConfig
	nodes := caches.Core().V1().Nodes().Lister()
	getNode := func(_ context.Context, name string, _ metav1.GetOptions) (*corev1.Node, error) {
		return nodes.Get(name)
	}
	// Its transports keep checking their certificates, so they wait for the first use.
	connections := sync.OnceValues(func() (kubelet.ConnectionInfoGetter, error) {
		return kubelet.NewNodeConnectionInfoGetter(kubelet.NodeGetterFunc(getNode), settings)
	})
	return install(server, caches, func(ctx context.Context, node, path string) (*http.Response, error) {
		getter, err := connections()
		if err != nil {
			return nil, err
		}
		to, err := getter.GetConnectionInfo(ctx, types.NodeName(node))
		if err != nil {
			return nil, err
		}
		url := to.Scheme + "://" + net.JoinHostPort(to.Hostname, to.Port) + path
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
		if err != nil {
			return nil, err
		}
		// A client would follow a node's redirects, with the apiserver's credentials.
		return to.Transport.RoundTrip(request)
	})
}
