package servicelb

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/tools/record"

	"knarr/internal/protocol/balanced"
	"knarr/internal/protocol/join"
)

func TestAnOutcomeIsWrittenAndAnnouncedOnce(t *testing.T) {
	const free, held, silent = `{"80/TCP":""}`, `{"80/TCP":"nginx"}`, "{}"
	const unheard = "one has not said yet whether port 80/TCP is free (if this lasts, upgrade knarr there)"
	for _, c := range []struct {
		one, two  string
		addresses int
		event     string
	}{
		{free, free, 2, "Normal UpdatedLoadBalancer It answers on " + onBoth},
		{held, free, 1, "Warning UpdatedLoadBalancer It answers on 192.0.2.2 only: port 80/TCP on one is held by nginx"},
		{silent, free, 1, "Normal UpdatedLoadBalancer It answers on 192.0.2.2 only: " + unheard},
		{
			silent, held, 0,
			"Warning UnAvailableLoadBalancer It has no address: " + unheard + "; port 80/TCP on two is held by nginx",
		},
	} {
		s := newScene()
		s.one.Annotations[join.ListenersAnnotation], s.two.Annotations[join.ListenersAnnotation] = c.one, c.two
		events := record.NewFakeRecorder(2)
		w := writer{fake.NewSimpleClientset(s.web), events}
		for range 2 {
			if err := w.write(t.Context(), s.outcome()); err != nil {
				t.Fatal(err)
			}
			*s.web = *stored(t, w, "web")
		}
		if len(events.Events) != 1 {
			t.Fatalf("%+v: got %d events", c, len(events.Events))
		}
		if event := <-events.Events; event != c.event || len(s.web.Status.LoadBalancer.Ingress) != c.addresses {
			t.Errorf("%+v: got %q and %+v", c, event, s.web.Status)
		}
	}
}

func stored(t *testing.T, w writer, name string) *corev1.Service {
	t.Helper()
	service, err := w.client.CoreV1().Services("default").Get(t.Context(), name, metav1.GetOptions{})
	if err != nil {
		t.Fatal(err)
	}
	return service
}

func TestOnlyOurAddressesAreWithdrawn(t *testing.T) {
	ours, theirs := balancer("ours", 1), balancer("theirs", 2)
	give(ours, onOne)
	theirs.Status.LoadBalancer.Ingress = []corev1.LoadBalancerIngress{{IP: onTwo}}
	w := writer{client: fake.NewSimpleClientset(ours, theirs)}
	if err := w.withdrawAll(t.Context()); err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]int{"ours": 0, "theirs": 1} {
		if got := stored(t, w, name); len(got.Status.LoadBalancer.Ingress) != want || balanced.IsMarked(got) {
			t.Errorf("%s: got %+v", name, got.Status)
		}
	}
}

func TestAwaitsCleanup(t *testing.T) {
	for _, c := range []struct {
		name   string
		change func(*corev1.Service)
		want   bool
	}{
		{"ours", func(*corev1.Service) {}, true},
		{"a ClusterIP by now", func(s *corev1.Service) { s.Spec.Type = corev1.ServiceTypeClusterIP }, true},
		{"not being deleted", func(s *corev1.Service) { s.DeletionTimestamp = nil }, false},
		{"another finalizer", func(s *corev1.Service) { s.Finalizers = []string{"other"} }, false},
		{"another controller's", func(s *corev1.Service) { s.Spec.LoadBalancerClass = new("other") }, false},
	} {
		service := balancer("web", 1)
		service.DeletionTimestamp, service.Finalizers = new(metav1.Now()), []string{cleanupFinalizer}
		c.change(service)
		if got := awaitsCleanup(service); got != c.want {
			t.Errorf("%s: got %t", c.name, got)
		}
	}
}
