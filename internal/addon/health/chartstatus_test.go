package health

import (
	"errors"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/yaml"

	"knarr/internal/addon/live"
)

func object(t *testing.T, text string) *live.Object {
	t.Helper()
	if text == "" {
		return nil
	}
	var parsed live.Object
	if err := yaml.Unmarshal([]byte(text), &parsed.Object); err != nil {
		t.Fatal(err)
	}
	return &parsed
}

func TestReleaseProblem(t *testing.T) {
	const (
		chart      = "metadata: {generation: 2}\nspec: {chart: web}\n"
		ready      = "conditions: [{type: Failed, status: 'False'}, {type: Ready, status: 'True'}]}"
		configured = chart + "status: {observedGeneration: 2, observedConfig: a/1, " + ready
	)
	for name, test := range map[string]struct{ chart, config, want string }{
		"new":               {chart, "", "waiting"},
		"installed":         {chart + "status: {observedGeneration: 2, " + ready, "", ""},
		"edited":            {chart + "status: {observedGeneration: 1, " + ready, "", "waiting"},
		"configured":        {configured, "metadata: {uid: a, generation: 1}", ""},
		"config edited":     {configured, "metadata: {uid: a, generation: 2}", "waiting"},
		"config re-created": {configured, "metadata: {uid: b, generation: 1}", "waiting"},
		"config deleted":    {configured, "", "waiting"},
		"failing": {chart +
			"status: {observedGeneration: 2, conditions: [{type: Ready, status: 'False', message: boom}]}", "", "boom"},
		"no source": {"spec: {version: '1'}", "", "neither spec.chart"},
		"another's": {"metadata: {annotations: {" + ManagedBy + ": fleet}}", "", `"fleet"`},
	} {
		got, err := releaseProblem(object(t, test.chart), object(t, test.config))
		if err != nil || !strings.Contains(got, test.want) || (got == "") != (test.want == "") {
			t.Errorf("%s: got %q and %v, want %q", name, got, err, test.want)
		}
	}
}

func TestOnlyThePresentGenerationFails(t *testing.T) {
	chart := object(t, `metadata: {generation: 2}
spec: {chart: web}
status: {observedGeneration: 2, conditions: [{type: Failed, status: 'True', message: boom}]}`)
	if _, err := releaseProblem(chart, nil); !errors.Is(err, FailedError("boom")) {
		t.Errorf("got %v, want a failure", err)
	}
	chart.SetGeneration(3)
	if problem, err := releaseProblem(chart, nil); problem == "" || err != nil {
		t.Errorf("after an edit, got %q and %v, want a wait", problem, err)
	}
}
