// Package live reads, applies and removes single objects: those of Addons, and those
// that knarr's own components need.
package live

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	k3sv1 "knarr/pkg/apis/k3s/v1"
)

// requestTimeout keeps a hanging webhook from holding a worker.
const requestTimeout = time.Minute

// Object is an object of any kind, in the form that the API takes and returns.
type Object = unstructured.Unstructured

// Cluster finds objects in a cluster.
type Cluster struct {
	dynamic   dynamic.Interface
	metadata  metadata.Interface
	discovery discovery.DiscoveryInterface
	*knownKinds

	// writer makes all changes. As replaces it, with a client made from api and http.
	writer dynamic.Interface
	api    *rest.Config
	http   *http.Client
}

type knownKinds struct {
	mu    sync.Mutex
	kinds map[schema.GroupVersionKind]metav1.APIResource
}

// NewCluster returns a Cluster.
func NewCluster(api *rest.Config) (*Cluster, error) {
	api = rest.CopyConfig(api)
	api.Timeout, api.WarningHandlerWithContext = requestTimeout, warningCollector{}
	connection, err := rest.HTTPClientFor(dynamic.ConfigFor(api))
	if err != nil {
		return nil, err
	}
	objects, objectsErr := dynamic.NewForConfigAndClient(api, connection)
	names, namesErr := metadata.NewForConfig(api)
	kinds, kindsErr := discovery.NewDiscoveryClientForConfig(api)
	cluster := &Cluster{dynamic: objects, metadata: names, discovery: kinds, writer: objects, api: api, http: connection}
	cluster.knownKinds = &knownKinds{kinds: map[schema.GroupVersionKind]metav1.APIResource{}}
	return cluster, cmp.Or(objectsErr, namesErr, kindsErr)
}

// Target addresses one object, which need not exist.
type Target struct {
	k3sv1.ObjectReference
	Resource schema.GroupVersionResource
	// client has the rights of the cluster's writer.
	client  dynamic.ResourceInterface
	cluster *Cluster
	// concealed, if set, is recorded in place of what is declared.
	concealed []byte
}

// Locate returns the Target of an object. With no namespace it is in default, and a
// cluster-scoped one has none.
func (c *Cluster) Locate(kind schema.GroupVersionKind, namespace, name string) (Target, error) {
	resource, err := c.resource(kind)
	if err != nil {
		return Target{}, err
	}
	namespace = cmp.Or(namespace, metav1.NamespaceDefault)
	if !resource.Namespaced {
		namespace = ""
	}
	target := Target{Resource: kind.GroupVersion().WithResource(resource.Name), cluster: c}
	target.ObjectReference = k3sv1.ObjectReference{
		APIVersion: kind.GroupVersion().String(), Kind: kind.Kind, Namespace: namespace, Name: name,
	}
	target.client = c.writer.Resource(target.Resource).Namespace(namespace)
	return target, nil
}

// Find returns an object in whichever version is served now, or nil if it or
// its kind is gone.
func (c *Cluster) Find(ctx context.Context, ref k3sv1.ObjectReference) (Target, *Object, error) {
	kind := schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind)
	target, err := c.Locate(kind, ref.Namespace, ref.Name)
	if IsNoKind(err) {
		target, err = c.locateInAnyVersion(kind.GroupKind(), ref)
	}
	if IsNoKind(err) {
		return Target{}, nil, nil
	}
	if err != nil {
		return Target{}, nil, err
	}
	object, err := target.Get(ctx)
	return target, object, err
}

func (c *Cluster) locateInAnyVersion(kind schema.GroupKind, ref k3sv1.ObjectReference) (Target, error) {
	served, err := c.discovery.ServerGroups()
	if err != nil {
		return Target{}, err
	}
	for _, group := range served.Groups {
		if group.Name != kind.Group {
			continue
		}
		for _, version := range group.Versions {
			target, err := c.Locate(kind.WithVersion(version.Version), ref.Namespace, ref.Name)
			if !IsNoKind(err) {
				return target, err
			}
		}
	}
	return Target{}, NoKindError{Kind: kind.WithVersion("")}
}

// ForgetKinds makes the next look-ups ask the cluster again.
func (c *Cluster) ForgetKinds() {
	c.mu.Lock()
	defer c.mu.Unlock()
	clear(c.kinds)
}

// resource asks about one group version at a time. client-go's REST mapper takes a group whose
// API is down for one that is gone, and accepts `kind: deployment`, which the API then refuses.
func (c *Cluster) resource(kind schema.GroupVersionKind) (metav1.APIResource, error) {
	c.mu.Lock()
	resource, known := c.kinds[kind]
	c.mu.Unlock()
	if known {
		return resource, nil
	}
	served, err := c.discovery.ServerResourcesForGroupVersion(kind.GroupVersion().String())
	if apierrors.IsNotFound(err) {
		return resource, NoKindError{Kind: kind}
	}
	if err != nil {
		return resource, fmt.Errorf("look up %s: %w", kind.GroupVersion(), err)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, candidate := range served.APIResources {
		if !strings.Contains(candidate.Name, "/") {
			c.kinds[kind.GroupVersion().WithKind(candidate.Kind)] = candidate
		}
	}
	resource, known = c.kinds[kind]
	if !known {
		return resource, NoKindError{Kind: kind, Meant: meantAmong(served.APIResources, kind)}
	}
	return resource, nil
}

// Get returns the object, or nil if there is none.
func (t Target) Get(ctx context.Context) (*Object, error) {
	return t.getWith(ctx, t.cluster.dynamic.Resource(t.Resource).Namespace(t.Namespace))
}

func (t Target) getWith(ctx context.Context, client dynamic.ResourceInterface) (*Object, error) {
	object, err := client.Get(ctx, t.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	return object, err
}

// List returns the objects of a kind that are in a namespace and match a label selector.
func (c *Cluster) List(ctx context.Context, kind schema.GroupVersionKind, namespace, selector string) ([]Object, error) {
	resource, err := c.resource(kind)
	if err != nil {
		return nil, err
	}
	client := c.dynamic.Resource(kind.GroupVersion().WithResource(resource.Name)).Namespace(namespace)
	list, err := client.List(ctx, metav1.ListOptions{LabelSelector: selector})
	if err != nil {
		return nil, err
	}
	return list.Items, nil
}

// Versions returns the resource version of each object of a cluster-wide resource, by
// name. It reads only metadata, which leaves a dormant kind asleep.
func (c *Cluster) Versions(ctx context.Context, resource schema.GroupVersionResource) (map[string]string, error) {
	list, err := c.metadata.Resource(resource).List(ctx, metav1.ListOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	versions := make(map[string]string, len(list.Items))
	for _, item := range list.Items {
		versions[item.Name] = item.ResourceVersion
	}
	return versions, nil
}

// Delete deletes this very object, not a later one of the same name.
func (t Target) Delete(ctx context.Context, object *Object) error {
	err := t.client.Delete(ctx, t.Name, metav1.DeleteOptions{
		Preconditions:     metav1.NewUIDPreconditions(string(object.GetUID())),
		PropagationPolicy: new(metav1.DeletePropagationBackground),
	})
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
