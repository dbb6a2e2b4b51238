package ledger

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestLossesAreNoticed(t *testing.T) {
	l := &Ledger{possible: map[string][]string{"kept": {"2"}, "deleted": {absent}, "unanswered": {"1", "2"}}}
	for name, c := range map[string]struct {
		stored map[string]string
		faults int
	}{
		"whole":                 {map[string]string{"kept": "2", "unanswered": "1"}, 0},
		"a late write":          {map[string]string{"kept": "2", "unanswered": "2"}, 0},
		"a lost update":         {map[string]string{"kept": "1", "unanswered": "1"}, 1},
		"lost objects":          {nil, 2},
		"a lost deletion":       {map[string]string{"kept": "2", "unanswered": "1", "deleted": "2"}, 1},
		"an object from afield": {map[string]string{"kept": "2", "unanswered": "1", "other": "1"}, 1},
	} {
		var secrets []corev1.Secret
		for key, value := range c.stored {
			secrets = append(secrets, corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: key},
				Data: map[string][]byte{"value": []byte(value)}})
		}
		if faults := l.compare(secrets); len(faults) != c.faults {
			t.Errorf("%s: %q, want %d faults", name, faults, c.faults)
		}
	}
}
