package bundle

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestIsAlwaysPulledFollowsTheAPIsDefault(t *testing.T) {
	digest := "@sha256:" + strings.Repeat("0", 64)
	for _, c := range []struct {
		image  string
		policy corev1.PullPolicy
		want   bool
	}{
		{"nginx", "", true},
		{"nginx:latest", "", true},
		{"nginx:1", "", false},
		{"r.example:5000/nginx", "", true},
		{"nginx" + digest, "", false},
		{"nginx:1" + digest, "", false},
		{"nginx:latest" + digest, "", true},
		{"nginx", corev1.PullIfNotPresent, false},
		{"nginx:1", corev1.PullAlways, true},
	} {
		if got := isAlwaysPulled(c.image, c.policy); got != c.want {
			t.Errorf("%+v: got %t", c, got)
		}
	}
}
