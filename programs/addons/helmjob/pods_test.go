package helmjob

import (
	"bytes"
	"testing"

	knarrv1 "knarr/pkg/apis/knarr/v1"
)

func TestOnlyDocumentsWithPodsAreRewritten(t *testing.T) {
	const other = "# A comment\nkind: ConfigMap\ndata:\n  a: |\n    ---\n"
	const pod = "apiVersion: v1\nkind: Pod\nspec:\n  activeDeadlineSeconds: 10000000\n  containers: []\n"
	setter := podSetter{knarrv1.PodSettings{NodeSelector: map[string]string{"a": "true"}}}
	got, err := setter.Run(bytes.NewBufferString(other + "---\n" + pod))
	if want := "---\n" + other + "---\n" + pod + "  nodeSelector:\n    a: \"true\"\n"; err != nil || got.String() != want {
		t.Errorf("got %v:\n%s", err, got)
	}
}
