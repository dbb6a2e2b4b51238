package live

import (
	"compress/gzip"
	"context"
	"encoding/base64"
	"io"
	"math"
	"strings"

	"github.com/rancher/wrangler/v3/pkg/apply"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"

	k3sv1 "knarr/pkg/apis/k3s/v1"
)

// maxRecordBytes bounds what an annotation may unpack to.
const maxRecordBytes = 64 << 20

func addonKind() schema.GroupVersionKind { return k3sv1.GroupVersion().WithKind("Addon") }

// OwnerOf returns the name of the Addon that owns an object, if one does.
func OwnerOf(object metav1.Object) string {
	markers := object.GetAnnotations()
	if markers[apply.LabelGVK] != addonKind().String() || object.GetLabels()[apply.LabelHash] == "" {
		return ""
	}
	return markers[apply.LabelName]
}

// SetOwner makes OwnerOf return addon, for an object that is not to be applied.
func SetOwner(object metav1.Object, addon string) {
	object.SetAnnotations(map[string]string{apply.LabelGVK: addonKind().String(), apply.LabelName: addon})
	object.SetLabels(map[string]string{apply.LabelHash: addon})
}

// KindsAnnotation on an Addon lists the kinds of its objects, as k3s writes them.
const KindsAnnotation = "addon.k3s.cattle.io/gvks"

// ManagedSelector selects every object that may have an owning Addon.
const ManagedSelector = apply.LabelHash

// mark returns the object that wrangler would create: the declared one with
// k3s's ownership markers and a record of what was declared. wrangler is given
// no real client, so it cannot prune or replace anything by its own rules.
func (t Target) mark(addon string, desired *Object) (*Object, error) {
	marked, err := t.markAsIs(addon, desired)
	if err != nil || t.concealed == nil {
		return marked, err
	}
	concealed, err := decode(t.concealed)
	if err == nil {
		concealed, err = t.markAsIs(addon, concealed)
	}
	if err != nil {
		return nil, err
	}
	annotations := marked.GetAnnotations()
	annotations[apply.LabelApplied] = concealed.GetAnnotations()[apply.LabelApplied]
	marked.SetAnnotations(annotations)
	return marked, nil
}

func (t Target) markAsIs(addon string, desired *Object) (*Object, error) {
	desired.SetNamespace(t.Namespace)

	client := &recordingClient{}
	clientFor := func(schema.GroupVersionResource) (dynamic.NamespaceableResourceInterface, error) { return client, nil }
	err := apply.New(oneKind{target: t}, clientFor).
		WithOwnerKey(metav1.NamespaceSystem+"/"+addon, addonKind()).
		WithDynamicLookup().
		WithRateLimiting(math.MaxInt32).
		ApplyObjects(desired)
	return client.created, err
}

// recordOf returns what was last declared for an object, by knarr or by k3s, in
// normal form, or nil. wrangler cuts the long strings in its record short.
func recordOf(object *Object) map[string]any {
	annotation := object.GetAnnotations()[apply.LabelApplied]
	text := []byte(annotation)
	packed := base64.NewDecoder(base64.RawStdEncoding, strings.NewReader(annotation))
	if unpacker, err := gzip.NewReader(packed); err == nil {
		// A damaged record does not decode below.
		text, _ = io.ReadAll(io.LimitReader(unpacker, maxRecordBytes))
	}
	record, err := decode(text)
	if err != nil {
		return nil
	}
	normalize(record)
	return record.Object
}

// The embedded interfaces are nil: for one object, wrangler calls only the
// methods below.

type oneKind struct {
	discovery.DiscoveryInterface
	target Target
}

func (k oneKind) ServerResourcesForGroupVersion(string) (*metav1.APIResourceList, error) {
	resource := metav1.APIResource{
		Name: k.target.Resource.Resource, Kind: k.target.Kind, Namespaced: k.target.Namespace != "",
	}
	return &metav1.APIResourceList{APIResources: []metav1.APIResource{resource}}, nil
}

type recordingClient struct {
	dynamic.NamespaceableResourceInterface
	created *Object
}

func (c *recordingClient) Namespace(string) dynamic.ResourceInterface { return c }

func (c *recordingClient) List(context.Context, metav1.ListOptions) (*unstructured.UnstructuredList, error) {
	return &unstructured.UnstructuredList{}, nil
}

func (c *recordingClient) Create(
	_ context.Context, object *Object, _ metav1.CreateOptions, _ ...string,
) (*Object, error) {
	c.created = object
	return object, nil
}
