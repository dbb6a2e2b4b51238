// Package usage serves metrics.k8s.io, the API behind kubectl top and the
// autoscalers. It reads a kubelet only when a request needs that node's figures.
package usage

import (
	"context"
	"net/http"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apiserver/pkg/registry/rest"
	generic "k8s.io/apiserver/pkg/server"
	"k8s.io/client-go/informers"
	"k8s.io/metrics/pkg/apis/metrics"
	"k8s.io/metrics/pkg/apis/metrics/install"
)

// priority is that of the APIServices in manifests/metrics-server.yaml. It is low, so
// that the names "pods" and "nodes" go to any other group first.
const priority = 100

// KubeletGetter asks a node's kubelet for a path.
type KubeletGetter = func(ctx context.Context, node, path string) (*http.Response, error)

// Install adds the API to a server that has not started. Pods and Nodes come from the server's own caches.
func Install(server *generic.GenericAPIServer, caches informers.SharedInformerFactory, get KubeletGetter) error {
	scheme := runtime.NewScheme()
	install.Install(scheme)
	metav1.AddToGroupVersion(scheme, schema.GroupVersion{Version: "v1"})
	group := generic.NewDefaultAPIGroupInfo(metrics.GroupName, scheme, metav1.ParameterCodec,
		serializer.NewCodecFactory(scheme))

	core := caches.Core().V1()
	source := newKubelets(core.Nodes().Lister(), get)
	resources := map[string]rest.Storage{
		"nodes": nodeStorage{nodes: core.Nodes().Lister(), kubelets: source},
		"pods":  podStorage{pods: core.Pods().Lister(), kubelets: source},
	}
	for _, version := range group.PrioritizedVersions {
		group.VersionedResourcesStorageMap[version.Version] = resources
		server.AggregatedDiscoveryGroupManager.SetGroupVersionPriority(metav1.GroupVersion(version), priority, priority)
	}
	return server.InstallAPIGroup(&group)
}
