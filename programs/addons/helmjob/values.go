package helmjob

import (
	"bytes"
	"fmt"

	"helm.sh/helm/v4/pkg/chart/common"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	"helm.sh/helm/v4/pkg/strvals"

	"knarr/internal/base/textfile"
)

// valuesFile is YAML as a person saved it.
type valuesFile struct {
	name    string
	content []byte
}

// mergeValues does what Helm does with -f, --set and --set-string, but decodes the files as knarr's others.
func mergeValues(weakestFirst []valuesFile, set, setString []string) (common.Values, error) {
	merged := common.Values{}
	for _, file := range weakestFirst {
		text, err := textfile.Decode(file.content)
		if err != nil {
			return nil, fmt.Errorf("failed to parse %s: %w", file.name, err)
		}
		loaded, err := loader.LoadValues(bytes.NewReader(text))
		if err != nil {
			return nil, fmt.Errorf("failed to parse %s: %w", file.name, err)
		}
		merged = loader.MergeMaps(merged, loaded)
	}
	for _, value := range set {
		if err := strvals.ParseInto(value, merged); err != nil {
			return nil, fmt.Errorf("failed parsing --set data: %w", err)
		}
	}
	for _, value := range setString {
		if err := strvals.ParseIntoString(value, merged); err != nil {
			return nil, fmt.Errorf("failed parsing --set-string data: %w", err)
		}
	}
	return merged, nil
}
