package handover

import (
	"context"
	"encoding/json"
	"errors"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"knarr/internal/addon/live"
	"knarr/internal/base/kubeclient"
	k3sv1 "knarr/pkg/apis/k3s/v1"
	"knarr/pkg/daemons/config"
)

// cluster is reached through k3s's API or knarr's.
type cluster struct {
	client  kubernetes.Interface
	objects dynamic.Interface
	names   metadata.Interface
	kinds   *live.Cluster
	addons  k3sv1.Client
	control *config.Control
	// skipped holds the names of the files that a .skip file hides.
	skipped map[string]bool
}

func connect(api *rest.Config, control *config.Control, manifestsDir string) (*cluster, error) {
	api = rest.CopyConfig(api)
	api.QPS, api.WarningHandler = -1, rest.NoWarnings{}
	client, clientErr := kubernetes.NewForConfig(api)
	objects, objectsErr := dynamic.NewForConfig(api)
	names, namesErr := metadata.NewForConfig(api)
	kinds, kindsErr := live.NewCluster(api)
	addons, addonsErr := k3sv1.NewClient(api)
	return &cluster{client, objects, names, kinds, addons, control, skippedIn(manifestsDir)},
		errors.Join(clientErr, objectsErr, namesErr, kindsErr, addonsErr)
}

func convert[T any](object *live.Object) (*T, error) {
	text, err := object.MarshalJSON()
	typed := new(T)
	if err != nil {
		return typed, err
	}
	return typed, json.Unmarshal(text, typed)
}

// listCustom returns none if the cluster lacks the kind.
func listCustom[T any](ctx context.Context, c *cluster, resource schema.GroupVersionResource) (all []*T, err error) {
	list, err := c.objects.Resource(resource).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, kubeclient.IgnoreNotFound(err)
	}
	for i := range list.Items {
		typed, err := convert[T](&list.Items[i])
		if err != nil {
			return nil, err
		}
		all = append(all, typed)
	}
	return all, nil
}

// changes sets keys, and removes those whose value is nil.
type changes map[string]*string

// marks is a change of an object's metadata.
type marks struct {
	Labels      changes `json:"labels,omitempty"`
	Annotations changes `json:"annotations,omitempty"`
	// Finalizers replaces the list, unless it is nil.
	Finalizers      []string `json:"finalizers,omitzero"`
	ResourceVersion string   `json:"resourceVersion,omitempty"`
}

// mark fails if the object has changed since it was read, but not if it is gone.
func mark(
	ctx context.Context, objects dynamic.Interface, resource schema.GroupVersionResource, object metav1.Object, m marks,
) error {
	m.ResourceVersion = object.GetResourceVersion()
	patch, err := json.Marshal(map[string]marks{"metadata": m})
	if err != nil {
		return err
	}
	_, err = objects.Resource(resource).Namespace(object.GetNamespace()).
		Patch(ctx, object.GetName(), types.MergePatchType, patch, metav1.PatchOptions{})
	return kubeclient.IgnoreNotFound(err)
}

// removeFinalizers makes no request for an object that has none of them.
func (c *cluster) removeFinalizers(
	ctx context.Context, resource schema.GroupVersionResource, object metav1.Object, names ...string,
) error {
	kept := []string{}
	for _, finalizer := range object.GetFinalizers() {
		if !slices.Contains(names, finalizer) {
			kept = append(kept, finalizer)
		}
	}
	if len(kept) == len(object.GetFinalizers()) {
		return nil
	}
	return mark(ctx, c.objects, resource, object, marks{Finalizers: kept})
}
