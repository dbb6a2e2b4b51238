package servers

import (
	"fmt"
	"slices"
	"testing"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"
)

func TestViewSaysWhoIsUpAndWhoLeads(t *testing.T) {
	roster, err := Watch(t.Context(), fake.NewSimpleClientset(
		recordOf("ready", "true", nil), nodeOf("ready", "1", corev1.ConditionTrue),
		recordOf("unready", "true", nil), nodeOf("unready", "2", corev1.ConditionFalse),
		recordOf("silent", "true", nil), nodeOf("silent", "3", corev1.ConditionUnknown),
		recordOf("awaited", "true", nil), recordOf("agentless", "true", map[string]string{"agentless": "true"}),
		&coordinationv1.Lease{
			ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: leaseName},
			Spec:       coordinationv1.LeaseSpec{HolderIdentity: new("ready")},
		},
	))
	if err != nil {
		t.Fatal(err)
	}
	view := roster.View()
	var got []string
	for _, server := range view.Servers {
		got = append(got, fmt.Sprintf("%s/%s/%t", server.Name, server.Node, server.Up))
	}
	want := []string{"agentless//true", "awaited//false", "ready/1/true", "silent/3/false", "unready/2/true"}
	if !slices.Equal(got, want) || view.Leader != "ready" {
		t.Errorf("got %v, led by %q", got, view.Leader)
	}
}
