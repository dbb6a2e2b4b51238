package helm

import (
	"context"
	"encoding/json"
	"fmt"
	"math"

	"github.com/k3s-io/helm-controller/pkg/controllers/chart"
	"github.com/k3s-io/helm-controller/pkg/crds"
	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"knarr/internal/addon/live"
)

const failurePolicyHelp = "What to do with a release whose install or upgrade failed: " +
	"`retry` tries again and removes nothing, `abort` leaves it failed, " +
	"`reinstall` uninstalls it and installs it afresh. "

// installCRDs succeeds once both kinds are served.
func installCRDs(ctx context.Context, cluster *live.Cluster) error {
	definitions, err := crds.List()
	if err != nil {
		return err
	}
	var pending error
	for _, definition := range definitions {
		if version := &definition.Spec.Versions[0]; definition.Name == chart.CRDName {
			adaptChart(version)
		} else {
			adaptConfig(version)
		}
		body, err := json.Marshal(definition)
		if err != nil {
			return err
		}
		applied, err := cluster.ApplySystem(ctx, body)
		if err != nil {
			return err
		}
		if !live.HasCondition(applied, string(apiextv1.Established)) {
			pending = fmt.Errorf("%s is not established yet", definition.Name)
		}
	}
	return pending
}

func adaptChart(version *apiextv1.CustomResourceDefinitionVersion) {
	root := version.Schema.OpenAPIV3Schema.Properties
	spec := root["spec"].Properties
	// Upstream's default, reinstall, answers a failed upgrade by deleting the release.
	policy := spec["failurePolicy"]
	policy.Default = &apiextv1.JSON{Raw: []byte(`"retry"`)}
	policy.Description = failurePolicyHelp + "The default is `retry`."
	spec["failurePolicy"] = policy

	// One stored value that the controller's Go types cannot hold would stop it
	// from listing any HelmChart.
	timeout := spec["timeout"]
	timeout.XValidations = apiextv1.ValidationRules{
		{Rule: "duration(self) > duration('0s')", Message: "must be a duration such as 90s or 10m"},
	}
	spec["timeout"] = timeout
	set := spec["set"].AdditionalProperties.Schema
	set.Minimum, set.Maximum = new(float64(math.MinInt32)), new(float64(math.MaxInt32))

	status := root["status"].Properties
	status["observedGeneration"] = apiextv1.JSONSchemaProps{
		Type: "integer", Format: "int64", Description: "The generation that the conditions describe.",
	}
	status["observedConfig"] = apiextv1.JSONSchemaProps{
		Type: "string", Description: "The UID and generation of the HelmChartConfig that the conditions describe.",
	}
	status["releaseNamespace"] = apiextv1.JSONSchemaProps{
		Type: "string", Description: "The namespace that the release is in.",
	}
	conditions := status["conditions"]
	conditions.Description = "`JobCreated`: a Job exists. `Failed`: the chart cannot succeed as it is. " +
		"`Ready`: the release has rolled out."
	status["conditions"] = conditions
	columns := []apiextv1.CustomResourceColumnDefinition{
		{Name: "Ready", Type: "string", JSONPath: `.status.conditions[?(@.type=='Ready')].status`},
		{Name: "Message", Type: "string", JSONPath: `.status.conditions[?(@.type=='Ready')].message`, Priority: 10},
	}
	version.AdditionalPrinterColumns = append(version.AdditionalPrinterColumns, columns...)
}

func adaptConfig(version *apiextv1.CustomResourceDefinitionVersion) {
	spec := version.Schema.OpenAPIV3Schema.Properties["spec"].Properties
	// With any default, a config that only sets values would override the chart's policy.
	policy := spec["failurePolicy"]
	policy.Default = nil
	policy.Description = failurePolicyHelp + "If unset, the HelmChart's applies."
	spec["failurePolicy"] = policy
}
