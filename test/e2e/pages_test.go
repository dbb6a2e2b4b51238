//go:build e2e

package e2e

import (
	"fmt"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"knarr/test/lab"
)

// assertPagesAddUp lists Events, which have no watch cache, so each page comes from the datastore.
func assertPagesAddUp(t *testing.T, server *lab.Host) {
	t.Helper()
	const namespace = metav1.NamespacePublic
	events := server.Client().CoreV1().Events(namespace)
	var names []string
	for i := range 31 {
		names = append(names, fmt.Sprintf("paged-%02d", i))
		event := &corev1.Event{ObjectMeta: metav1.ObjectMeta{Name: names[i]},
			InvolvedObject: corev1.ObjectReference{Namespace: namespace}}
		if _, err := events.Create(t.Context(), event, metav1.CreateOptions{}); err != nil {
			t.Fatal(err)
		}
	}
	for limit := range int64(len(names) + 2) {
		var listed []string
		for from, more := "", true; more && len(listed) <= len(names); more = from != "" {
			page, err := events.List(t.Context(), metav1.ListOptions{Limit: limit, Continue: from})
			if err != nil {
				t.Fatalf("a page of %d: %v", limit, err)
			}
			for _, event := range page.Items {
				listed = append(listed, event.Name)
			}
			from = page.Continue
		}
		if !slices.Equal(listed, names) {
			t.Errorf("pages of %d give %q", limit, listed)
		}
	}
	assertContains(t, server.Kubectl("get", "events", "--all-namespaces", "--chunk-size=10", "-o", "name"), names...)
}
