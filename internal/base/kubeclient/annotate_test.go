package kubeclient

import (
	"testing"

	"k8s.io/apimachinery/pkg/types"
)

func TestAnnotationPatches(t *testing.T) {
	for _, c := range []struct {
		uid     types.UID
		changes Annotations
		want    string
	}{
		{"", nil, `{"metadata":{}}`},
		{"", Annotations{"a": new("")}, `{"metadata":{"annotations":{"a":""}}}`},
		{"", Annotations{"a": UnlessEmpty("")}, `{"metadata":{"annotations":{"a":null}}}`},
		{"1", Annotations{"a": UnlessEmpty(`["b"]`)}, `{"metadata":{"uid":"1","annotations":{"a":"[\"b\"]"}}}`},
	} {
		if got := string(c.changes.patch(c.uid)); got != c.want {
			t.Errorf("got %s, want %s", got, c.want)
		}
	}
}
