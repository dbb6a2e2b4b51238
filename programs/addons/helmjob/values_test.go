package helmjob

import (
	"encoding/json"
	"testing"
)

func TestValuesMergeInOrderWhateverTheirDirective(t *testing.T) {
	merged, err := mergeValues([]valuesFile{
		{"first", []byte("%YAML 1.2\n---\nkeys: {a: 1, b: 1, c: 1, d: 1}\n")},
		{"empty", nil},
		{"second", []byte("\uFEFF%YAML 1.1\r\n---\r\nkeys: {b: 2}\r\n")},
	}, []string{"keys.c=3"}, []string{"keys.d=4"})
	got, _ := json.Marshal(merged)
	if want := `{"keys":{"a":1,"b":2,"c":3,"d":"4"}}`; err != nil || string(got) != want {
		t.Errorf("got %s and %v, want %s", got, err, want)
	}
}
