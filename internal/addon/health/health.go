// Package health says whether an object has finished rolling out, and if not, why.
package health

import (
	"cmp"
	"context"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes"
	kstatus "sigs.k8s.io/cli-utils/pkg/kstatus/status"

	"knarr/internal/addon/live"
)

// The Helm kinds, as schema.GroupKind prints them.
const (
	HelmChart       = "HelmChart.helm.cattle.io"
	HelmChartConfig = "HelmChartConfig.helm.cattle.io"
)

// Checker examines objects.
type Checker struct {
	Cluster *live.Cluster
	Client  kubernetes.Interface
}

// Problem returns what keeps an object from being ready, or "".
func (c Checker) Problem(ctx context.Context, object *live.Object) (string, error) {
	kind := object.GroupVersionKind().GroupKind()
	switch kind.String() {
	case "DaemonSet.apps":
		if problem, err := c.awaitFirstNode(ctx, object); problem != "" || err != nil {
			return problem, err
		}
		return c.workload(ctx, object)
	case "Deployment.apps", "StatefulSet.apps", "Job.batch":
		return c.workload(ctx, object)
	case "PersistentVolumeClaim":
		return c.claim(ctx, object)
	case "CustomResourceDefinition.apiextensions.k8s.io":
		return definitionProblem(object)
	case HelmChart:
		return c.chart(ctx, object)
	case HelmChartConfig:
		return c.chartConfig(ctx, object)
	}
	if IsSelfReporting(kind) {
		return customResourceProblem(object), nil
	}
	return "", nil
}

// IsSelfReporting reports whether objects of a kind are custom resources that are
// judged by their own status alone, so that the verdict holds until they change.
func IsSelfReporting(kind schema.GroupKind) bool {
	return !live.IsBuiltInGroup(kind.Group) && kind.String() != HelmChart && kind.String() != HelmChartConfig
}

func customResourceProblem(object *live.Object) string {
	result, err := kstatus.Compute(object)
	// A status that kstatus cannot read follows other conventions, and must not hold the Addon for ever.
	if err != nil || result.Status == kstatus.CurrentStatus {
		return ""
	}
	if result.Message == "" && len(result.Conditions) > 0 {
		result.Message = result.Conditions[0].Reason
	}
	return cmp.Or(result.Message, "its controller reports that it is not ready")
}

func definitionProblem(object *live.Object) (string, error) {
	switch result, err := kstatus.Compute(object); {
	case err != nil:
		return "", err
	case result.Status == kstatus.CurrentStatus:
		return "", nil
	case result.Status == kstatus.FailedStatus:
		return "its names were refused: " + result.Message, nil
	}
	return "it is not established yet", nil
}
