//go:build e2e

package e2e

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"knarr/test/lab"
)

func testCacheStartsWithFirstObject(t *testing.T, host *lab.Host) {
	const started = `apiserver_watch_cache_initializations_total{group="",resource="podtemplates"}`
	templates := host.Client().CoreV1().PodTemplates("default")
	changes, err := templates.Watch(t.Context(), metav1.ListOptions{TimeoutSeconds: new(int64(60))})
	if err != nil {
		t.Fatal(err)
	}
	defer changes.Stop()
	assertLacks(t, host.Kubectl("get", "--raw", "/metrics"), started)

	template := &corev1.PodTemplate{ObjectMeta: metav1.ObjectMeta{Name: "first"}}
	template.Template.Spec.Containers = []corev1.Container{{Name: "main", Image: "none"}}
	if _, err := templates.Create(t.Context(), template, metav1.CreateOptions{}); err != nil {
		t.Fatal(err)
	}
	if err := templates.Delete(t.Context(), template.Name, metav1.DeleteOptions{}); err != nil {
		t.Fatal(err)
	}
	for _, want := range []watch.EventType{watch.Added, watch.Deleted} {
		assertEqual(t, "the next event", (<-changes.ResultChan()).Type, want)
	}
	assertContains(t, host.Kubectl("get", "--raw", "/metrics"), started)

	// This passes the API's limit of 3 MiB, but not the datastore's.
	template.Template.Spec.Containers[0].Args = []string{strings.Repeat("x", 5<<19)}
	_, err = templates.Create(t.Context(), template, metav1.CreateOptions{})
	if err == nil {
		t.Fatal("an object of 2.5 MiB was stored")
	}
	assertContains(t, err.Error(), "too large")
}
