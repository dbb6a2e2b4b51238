//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/metadata"

	"knarr/test/lab"
)

const kettleCRD = `apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: kettles.dormant.example.com}
spec:
  group: dormant.example.com
  scope: Namespaced
  names: {plural: kettles, kind: Kettle}
  versions:
  - name: v1
    served: true
    storage: true
    schema:
      openAPIV3Schema: {type: object, properties: {litres: {type: integer, maximum: 3, description: %s}}}
`

// testDormantKind watches on one server while the first object is written through another, which may be the same.
func testDormantKind(t *testing.T, watcher, writer *lab.Host) {
	apply := func(manifest string) lab.Result {
		writer.WriteFile("/tmp/kettle.yaml", manifest)
		return writer.TryRun("knarr", "kubectl", "apply", "-f", "/tmp/kettle.yaml")
	}
	describe := func(text string) {
		assertContains(t, apply(fmt.Sprintf(kettleCRD, text)).Output(), "customresourcedefinition")
		awaitKubectl(t, watcher, "explain kettles.litres", text)
		awaitKubectl(t, watcher, "explain --output=plaintext-openapiv2 kettles.litres", text)
	}
	describe("Capacity")
	resource := schema.GroupVersionResource{Group: "dormant.example.com", Version: "v1", Resource: "kettles"}
	kettles := metadata.NewForConfigOrDie(watcher.RESTConfig()).Resource(resource).Namespace(metav1.NamespaceDefault)
	none, err := kettles.List(t.Context(), metav1.ListOptions{})
	if err := errors.Join(err, kettles.DeleteCollection(t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{})); err != nil {
		t.Fatal(err)
	}
	start := func() watch.Interface {
		events, err := kettles.Watch(t.Context(), metav1.ListOptions{
			ResourceVersion: none.ResourceVersion, AllowWatchBookmarks: true, TimeoutSeconds: new(int64(240)),
		})
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(events.Stop)
		return events
	}
	early := start()
	writer.Kubectl("create", "quota", "kettles", "--hard=count/kettles.dormant.example.com=1")
	// The quota controller finds a new kind within 30 s, but counts it only when a quota changes.
	changes := 0
	lab.Eventually(t, "the quota's usage", func() error {
		changes++
		change := fmt.Sprintf(`{"spec":{"hard":{"count/podtemplates":"%d"}}}`, changes)
		return missing(writer.Kubectl("patch", "quota", "kettles", "-p", change, "-o", "jsonpath={.status.used}"), resource.Group)
	})
	// Upstream counts a kind's objects from the moment that it serves the kind.
	const isAwake = `apiserver_resource_objects{group="dormant.example.com"`
	assertLacks(t, watcher.Kubectl("get", "--raw", "/metrics"), isAwake)

	owner := writer.Kubectl("create", "configmap", "kitchen", "-o", "jsonpath={.metadata.uid}")
	kettle := func(name string, litres int) lab.Result {
		return apply(fmt.Sprintf(`{apiVersion: dormant.example.com/v1, kind: Kettle, litres: %d,
  metadata: {name: %s, ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: kitchen, uid: %q}]}}`,
			litres, name, strings.TrimSpace(owner)))
	}
	assertRefused(t, kettle("huge", 4), "less than or equal to 3")
	assertContains(t, kettle("first", 2).Output(), "created")
	assertRefused(t, kettle("second", 2), "exceeded quota")
	awaitKubectl(t, writer, "get --raw /metrics", isAwake)
	writer.Kubectl("delete", "configmap", "kitchen")
	for _, events := range []watch.Interface{early, start()} {
		assertEqual(t, "the first event", nextChange(t, events), "ADDED first")
		assertEqual(t, "the garbage collector's event", nextChange(t, events), "DELETED first")
	}
	awaitKubectl(t, writer, "get quota kettles -o jsonpath={.status.used}", `example.com":"0"`)

	describe("Volume")
	assertEqual(t, "what follows a change of the CRD", nextChange(t, early), "the end")
	writer.Kubectl("delete", "quota/kettles", "crd/kettles.dormant.example.com")
	lab.Eventually(t, "the kind's removal from OpenAPI", func() error {
		if strings.Contains(watcher.Kubectl("get", "--raw", "/openapi/v3")+watcher.Kubectl("get", "--raw", "/openapi/v2"), resource.Group) {
			return errors.New("it is still there")
		}
		return nil
	})
}

func nextChange(t *testing.T, events watch.Interface) string {
	for event := range events.ResultChan() {
		object, is := event.Object.(*metav1.PartialObjectMetadata)
		if !is {
			t.Fatal(apierrors.FromObject(event.Object))
		}
		if event.Type != watch.Bookmark {
			return fmt.Sprint(event.Type, " ", object.Name)
		}
	}
	return "the end"
}
