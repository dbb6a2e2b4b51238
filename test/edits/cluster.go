package edits

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"strings"

	"github.com/rancher/wrangler/v3/pkg/apply"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
)

func client(api *rest.Config, declared []byte) (dynamic.ResourceInterface, *unstructured.Unstructured, error) {
	object := &unstructured.Unstructured{}
	if err := object.UnmarshalJSON(declared); err != nil {
		return nil, nil, err
	}
	all, err := dynamic.NewForConfig(quiet(api))
	if err != nil {
		return nil, nil, err
	}
	resource, _ := meta.UnsafeGuessKindToResource(object.GroupVersionKind())
	return all.Resource(resource).Namespace(object.GetNamespace()), object, nil
}

func quiet(api *rest.Config) *rest.Config {
	api = rest.CopyConfig(api)
	api.WarningHandler = rest.NoWarnings{}
	return api
}

// Create makes an object as another program would, for an Addon to adopt.
func Create(ctx context.Context, api *rest.Config, declared []byte) error {
	objects, object, err := client(api, declared)
	if err == nil {
		_, err = objects.Create(ctx, object, metav1.CreateOptions{FieldManager: "kubectl-create"})
	}
	return err
}

// PatchThreeWay applies an object with wrangler's three-way patch, as the first
// release of knarr did under the manager "deploy", and k3s does under "deploy@NODE".
func PatchThreeWay(api *rest.Config, manager, addon string, declared []byte) error {
	api = quiet(api)
	api.UserAgent = manager
	_, object, err := client(api, declared)
	if err != nil {
		return err
	}
	patcher, err := apply.NewForConfig(api)
	if err != nil {
		return err
	}
	return patcher.WithOwnerKey("kube-system/"+addon,
		schema.GroupVersionKind{Group: "k3s.cattle.io", Version: "v1", Kind: "Addon"}).
		WithDynamicLookup().WithNoDelete().WithRateLimiting(math.MaxInt32).
		WithReconciler(object.GroupVersionKind(), func(_, _ runtime.Object) (bool, error) { return false, nil }).
		ApplyObjects(object)
}

// Verify checks that the cluster's object is the one that creating it anew would give.
func Verify(ctx context.Context, api *rest.Config, declared []byte) error {
	objects, object, err := client(api, declared)
	if err != nil {
		return err
	}
	stored, err := objects.Get(ctx, object.GetName(), metav1.GetOptions{})
	if err != nil {
		return err
	}
	object.SetName(object.GetName() + "-anew")
	anew, err := objects.Create(ctx, object, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	if err != nil {
		return err
	}
	if got, want := Content(stored), Content(anew); got != want {
		return fmt.Errorf("%s is not as declared\ndeclared %s\n     got %s\n    want %s", stored.GetKind(),
			declared, got, want)
	}
	return nil
}

// Content gives an object without what differs between its instances.
func Content(object *unstructured.Unstructured) string {
	content := object.DeepCopy().Object
	delete(content, "status")
	unstructured.RemoveNestedField(content, "spec", "clusterIP")
	unstructured.RemoveNestedField(content, "spec", "clusterIPs")
	metadata := map[string]string{}
	for prefix, values := range map[string]map[string]string{
		"label ": object.GetLabels(), "annotation ": object.GetAnnotations(),
	} {
		for key, value := range values {
			if !strings.HasPrefix(key, apply.LabelPrefix) && !strings.HasPrefix(key, "deployment.kubernetes.io/") {
				metadata[prefix+key] = value
			}
		}
	}
	content["metadata"] = metadata
	// What was decoded from JSON can be encoded again.
	text, _ := json.Marshal(content)
	return string(text)
}
