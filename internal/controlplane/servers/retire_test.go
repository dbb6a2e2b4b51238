package servers

import (
	"context"
	"errors"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/fake"
)

func TestRetire(t *testing.T) {
	hadNode := recordOf("two", "true", map[string]string{"nodeUID": "2"})
	awaited, agentless := recordOf("two", "true", nil), map[string]string{"agentless": "true", "nodeUID": "2"}
	node := func(uid types.UID) *corev1.Node { return nodeOf("two", uid, corev1.ConditionUnknown) }
	unlabelled := node("2")
	unlabelled.Labels = nil
	const late = arrivalTime + 2*time.Minute
	for _, c := range []struct {
		name           string
		present        objects
		after          time.Duration
		alone, removed bool
		refusal        error
	}{
		{name: "it is only down", present: objects{hadNode, node("2")}, after: late},
		{name: "its Node has lost the label", present: objects{hadNode, unlabelled}, after: late},
		{name: "its Node was deleted", present: objects{hadNode}, removed: true},
		{name: "its Node was deleted and came back", present: objects{hadNode, node("3")}, removed: true},
		{name: "the last server", present: objects{hadNode}, alone: true},
		{name: "its member cannot go", present: objects{hadNode}, refusal: errors.New("quorum")},
		{name: "on its way", present: objects{awaited}, after: arrivalTime - time.Minute},
		{name: "it never came", present: objects{awaited}, after: late, removed: true},
		{name: "agentless", present: objects{recordOf("two", "true", agentless)}, after: late},
		{name: "agentless and dismissed", present: objects{recordOf("two", "leave", agentless)}, removed: true},
		{name: "dismissed", present: objects{recordOf("two", "leave", nil), node("2")}, removed: true},
	} {
		synctest.Test(t, func(t *testing.T) {
			if !c.alone {
				c.present = append(c.present, recordOf("one", "true", nil), nodeOf("one", "1", corev1.ConditionTrue))
			}
			client := fake.NewSimpleClientset(c.present...)
			ctx, cancel := context.WithTimeout(t.Context(), c.after+time.Second)
			defer cancel()
			roster, err := Watch(ctx, client)
			if err != nil {
				t.Fatal(err)
			}
			released := false
			// Retire ends with ctx, whatever it has done.
			_ = roster.Retire(ctx, slog.New(slog.DiscardHandler), func(_ context.Context, server Server) error {
				released = server.Name == "two" && c.refusal == nil
				return c.refusal
			})
			_, noRecord := recordsOf(client).Get(t.Context(), recordPrefix+"two", metav1.GetOptions{})
			_, noNode := client.CoreV1().Nodes().Get(t.Context(), "two", metav1.GetOptions{})
			if released != c.removed || (noRecord != nil) != c.removed || c.removed && noNode == nil {
				t.Errorf("%s: released: %t, its record: %v, its Node: %v", c.name, released, noRecord, noNode)
			}
		})
	}
}

func TestWasRetired(t *testing.T) {
	other := recordOf("one", "true", nil)
	for _, c := range []struct {
		name    string
		present objects
		want    bool
	}{
		{"no records, as after a restore", nil, false},
		{"on the roster", objects{other, recordOf("two", "true", nil)}, false},
		{"only its record is lost", objects{other, nodeOf("two", "2", corev1.ConditionTrue)}, false},
		{"dropped", objects{other}, true},
	} {
		got, err := WasRetired(t.Context(), fake.NewSimpleClientset(c.present...), "two")
		if err != nil || got != c.want {
			t.Errorf("%s: got %t, %v", c.name, got, err)
		}
	}
}
