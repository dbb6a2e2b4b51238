package helmjob

import (
	"net/http"
	"net/http/httptest"
	"os"
	"testing"

	"helm.sh/helm/v4/pkg/chart/common"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"

	"knarr/internal/protocol/chartjob"
)

// The errors come from Helm itself, so that a change in its wording shows here.
func TestIsRefusal(t *testing.T) {
	down := httptest.NewServer(http.NotFoundHandler())
	defer down.Close()
	for name, test := range map[string]struct {
		schema, template string
		want             bool
	}{
		"values against the schema": {schema: `{"required": ["size"]}`, want: true},
		"a schema out of reach":     {schema: `{"$ref": "` + down.URL + `"}`},
		"a required value":          {schema: "{}", template: `{{ required "give a size" .Values.size }}`, want: true},
	} {
		t.Run(name, func(t *testing.T) {
			path, err := chartutil.Save(&chart.Chart{
				Metadata:  &chart.Metadata{APIVersion: chart.APIVersionV2, Name: "web", Version: "1.0.0"},
				Schema:    []byte(test.schema),
				Templates: []*common.File{{Name: "templates/web.yaml", Data: []byte(test.template)}},
			}, t.TempDir())
			if err != nil {
				t.Fatal(err)
			}
			archive, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			_, err = renderChart(chartjob.Request{Release: "web", KubeVersion: "v1.37.0", Archive: archive})
			if err == nil || IsRefusal(err) != test.want {
				t.Errorf("got %v, want an error that is a refusal: %t", err, test.want)
			}
		})
	}
}
