package helmjob

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"

	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"

	"knarr/internal/addon/podsettings"
	knarrv1 "knarr/pkg/apis/knarr/v1"
)

// podSetter gives an AddonConfig's settings to the pods of a rendered chart and of its hooks.
type podSetter struct{ settings knarrv1.PodSettings }

// Run leaves the documents without pods as they are written.
func (p podSetter) Run(rendered *bytes.Buffer) (*bytes.Buffer, error) {
	reader, result := utilyaml.NewYAMLReader(bufio.NewReader(rendered)), &bytes.Buffer{}
	for {
		document, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return result, nil
		}
		if err == nil {
			document, err = p.adapt(document)
		}
		if err != nil {
			return nil, fmt.Errorf("apply the AddonConfig to the chart's pods: %w", err)
		}
		fmt.Fprintf(result, "---\n%s", document)
	}
}

func (p podSetter) adapt(document []byte) ([]byte, error) {
	var object map[string]any
	if err := utilyaml.Unmarshal(document, &object); err != nil {
		return nil, err
	}
	items, _ := object["items"].([]any)
	changed := false
	for _, item := range append(items, object) {
		fields, _ := item.(map[string]any)
		if pod := podsettings.PodOf(fields); pod != nil {
			changed = true
			if err := podsettings.Apply(p.settings, pod); err != nil {
				return nil, err
			}
		}
	}
	if !changed {
		return document, nil
	}
	return yaml.Marshal(object)
}
