package helm

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestLastFailure(t *testing.T) {
	ended := func(code int32, message string) corev1.ContainerState {
		return corev1.ContainerState{
			Terminated: &corev1.ContainerStateTerminated{ExitCode: code, Reason: "Error", Message: message},
		}
	}
	running := corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}
	for name, c := range map[string]struct {
		before, now corev1.ContainerState
		deleted     *metav1.Time
		want        string
	}{
		"first run":       {now: running},
		"retry under way": {before: ended(1, "out of\ncheese"), now: running, want: "out of cheese"},
		"retry failed":    {before: ended(1, "out of cheese"), now: ended(1, "out of ham"), want: "out of ham"},
		"retry succeeded": {before: ended(1, "out of cheese"), now: ended(0, "")},
		"no message":      {now: ended(137, ""), want: "pod job ended with code 137 (Error)"},
		"retry cut short": {
			before: ended(1, "out of cheese"), now: ended(2, ""), deleted: &metav1.Time{}, want: "out of cheese",
		},
		"deleted with one run": {now: ended(1, "out of cheese"), deleted: &metav1.Time{}, want: "out of cheese"},
	} {
		t.Run(name, func(t *testing.T) {
			pod := &corev1.Pod{
				ObjectMeta: metav1.ObjectMeta{Name: "job", DeletionTimestamp: c.deleted},
				Status: corev1.PodStatus{
					ContainerStatuses: []corev1.ContainerStatus{{State: c.now, LastTerminationState: c.before}},
				},
			}
			if got := lastFailure(pod).message; got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}
