package addon

import (
	"strings"
	"testing"

	"github.com/rancher/wrangler/v3/pkg/apply"

	"knarr/internal/addon/live"
)

func TestDiffHidesOldAndNewValuesFromSecrets(t *testing.T) {
	pod := func(record, container string) *live.Object {
		wrap := func(container string) string {
			return `{"apiVersion": "v1", "kind": "Pod", "spec": {"containers": [{"name": "a", ` + container + `}]}}`
		}
		object := &live.Object{}
		if err := object.UnmarshalJSON([]byte(wrap(container))); err != nil {
			t.Fatal(err)
		}
		object.SetAnnotations(map[string]string{apply.LabelApplied: wrap(record)})
		return object
	}
	current := pod(`"args": ["(hidden)"], "env": [{"name": "A", "value": "(hidden)"}, {"name": "B", "value": "plain"}]`,
		`"args": ["added by hand", "secret-1"], "env": [{"name": "B", "value": "plain"}, {"name": "A", "value": "secret-2"}]`)
	const added = `{"name": "B", "value": "shown"}, {"name": "C", "value": `
	wanted := pod(`"env": [`+added+`"(hidden)"}]`, `"env": [`+added+`"secret-3"}]`)
	got := unifiedDiff(current, wanted)
	if strings.Contains(got, "secret-") || !strings.Contains(got, "shown") || !strings.Contains(got, hiddenAndChanged) {
		t.Errorf("got:\n%s", got)
	}
}
