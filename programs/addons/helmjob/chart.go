package helmjob

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"

	"helm.sh/helm/v4/pkg/action"
	anychart "helm.sh/helm/v4/pkg/chart"
	"helm.sh/helm/v4/pkg/chart/common"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
)

// load unpacks the chart and merges the values. Helm changes both as it
// renders, so each action needs its own.
func (j *job) load() (*chart.Chart, common.Values, error) {
	loaded, err := loader.LoadArchive(bytes.NewReader(j.archive))
	if err != nil {
		return nil, nil, fmt.Errorf("load the chart: %w", err)
	}
	if loaded.Metadata.Type == "library" {
		return nil, nil, fmt.Errorf("%s is a library chart, which cannot be installed", loaded.Name())
	}
	accessor, err := anychart.NewAccessor(loaded)
	if err != nil {
		return nil, nil, err
	}
	if err := action.CheckDependencies(loaded, accessor.MetaDependencies()); err != nil {
		return nil, nil, err
	}
	// The controller names the files so that they sort by precedence.
	paths, err := filepath.Glob(valuesFiles)
	if err != nil {
		return nil, nil, err
	}
	var files []valuesFile
	for _, path := range paths {
		content, err := os.ReadFile(path)
		if err != nil {
			return nil, nil, err
		}
		files = append(files, valuesFile{path, content})
	}
	merged, err := mergeValues(files, j.set, j.setString)
	return loaded, merged, err
}
