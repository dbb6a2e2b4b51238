package live

import (
	"context"
	"math"

	"github.com/rancher/wrangler/v3/pkg/apply"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"

	k3sv1 "knarr/pkg/apis/k3s/v1"
)

// request is what wrangler would send to make an object as declared: nothing,
// a new object or a patch. wrangler supplies k3s's ownership markers and
// three-way merge. It is only ever shown one object and given no real client,
// so it cannot prune or replace anything by its own rules.
type request struct {
	create    *unstructured.Unstructured
	patchType types.PatchType
	patch     []byte
}

func addonKind() schema.GroupVersionKind { return k3sv1.GroupVersion().WithKind("Addon") }

// OwnerOf returns the name of the Addon that owns an object, if one does.
func OwnerOf(object metav1.Object) string {
	markers := object.GetAnnotations()
	if markers[apply.LabelGVK] != addonKind().String() || object.GetLabels()[apply.LabelHash] == "" {
		return ""
	}
	return markers[apply.LabelName]
}

// ManagedSelector selects every object that may have an owning Addon.
const ManagedSelector = apply.LabelHash

func (t Target) plan(addon string, declared []byte, current *unstructured.Unstructured) (request, error) {
	desired := &unstructured.Unstructured{}
	if err := desired.UnmarshalJSON(declared); err != nil {
		return request{}, err
	}
	desired.SetNamespace(t.Namespace)
	// Files saved from `kubectl get -o yaml` describe another cluster's instance.
	for _, field := range []string{"resourceVersion", "uid", "generation", "creationTimestamp", "managedFields", "selfLink"} {
		unstructured.RemoveNestedField(desired.Object, "metadata", field)
	}

	var planned request
	client := recordingClient{current: current, planned: &planned}
	err := apply.New(oneKind{target: t}, func(schema.GroupVersionResource) (dynamic.NamespaceableResourceInterface, error) { return client, nil }).
		WithOwnerKey(metav1.NamespaceSystem+"/"+addon, addonKind()).
		WithDynamicLookup().
		WithRateLimiting(math.MaxInt32).
		WithReconciler(desired.GroupVersionKind(), func(_, _ runtime.Object) (bool, error) { return false, nil }).
		ApplyObjects(desired)
	return planned, err
}

// The embedded interfaces are nil: for one object, wrangler calls only the
// methods below.

type oneKind struct {
	discovery.DiscoveryInterface
	target Target
}

func (k oneKind) ServerResourcesForGroupVersion(string) (*metav1.APIResourceList, error) {
	resource := metav1.APIResource{Name: k.target.Resource.Resource, Kind: k.target.Kind, Namespaced: k.target.Namespace != ""}
	return &metav1.APIResourceList{APIResources: []metav1.APIResource{resource}}, nil
}

type recordingClient struct {
	dynamic.NamespaceableResourceInterface
	current *unstructured.Unstructured
	planned *request
}

func (c recordingClient) Namespace(string) dynamic.ResourceInterface { return c }

func (c recordingClient) List(context.Context, metav1.ListOptions) (*unstructured.UnstructuredList, error) {
	list := &unstructured.UnstructuredList{}
	if c.current != nil {
		list.Items = append(list.Items, *c.current)
	}
	return list, nil
}

func (c recordingClient) Create(_ context.Context, object *unstructured.Unstructured, _ metav1.CreateOptions, _ ...string) (*unstructured.Unstructured, error) {
	c.planned.create = object
	return object, nil
}

func (c recordingClient) Patch(_ context.Context, _ string, patchType types.PatchType, patch []byte, _ metav1.PatchOptions, _ ...string) (*unstructured.Unstructured, error) {
	c.planned.patchType, c.planned.patch = patchType, patch
	return c.current, nil
}
