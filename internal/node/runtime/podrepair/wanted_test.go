package podrepair

import (
	"errors"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
	runtimev1 "k8s.io/cri-api/pkg/apis/runtime/v1"
)

func TestOnlyAPodThatHasSurelyGoneIsLeftToTheKubelet(t *testing.T) {
	for name, c := range map[string]struct {
		uid, source   string
		apiAway, want bool
	}{
		"still there":     {uid: "present", source: "api"},
		"deleted":         {uid: "former", source: "api", want: true},
		"a static pod":    {uid: "former", source: "file"},
		"the API is away": {uid: "former", source: "api", apiAway: true},
	} {
		client := fake.NewSimpleClientset(&corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "web", UID: "present"},
		})
		client.PrependReactor("list", "pods", func(clienttesting.Action) (bool, runtime.Object, error) {
			return c.apiAway, nil, errors.New("no answer")
		})
		sandbox := &runtimev1.PodSandbox{
			Metadata:    &runtimev1.PodSandboxMetadata{Namespace: "default", Name: "web", Uid: c.uid},
			Annotations: map[string]string{"kubernetes.io/config.source": c.source},
		}
		if got := (Node{Name: "a", Client: client}).hasLost(t.Context(), sandbox); got != c.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}
