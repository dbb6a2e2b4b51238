package health

import (
	"cmp"
	"context"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"knarr/internal/addon/live"
	k3sv1 "knarr/pkg/apis/k3s/v1"
)

// waitForAnnotation on a HelmChart selects, by label, workloads of its release.
const waitForAnnotation = "knarr.io/wait-for"

func (c Checker) chart(ctx context.Context, chart *live.Object) (string, error) {
	config, err := c.findSameName(ctx, chart, "HelmChartConfig")
	if err != nil {
		return "", err
	}
	if problem, err := releaseProblem(chart, config); problem != "" || err != nil {
		return problem, err
	}
	return c.selectedWorkloads(ctx, chart)
}

func (c Checker) chartConfig(ctx context.Context, config *live.Object) (string, error) {
	chart, err := c.findSameName(ctx, config, "HelmChart")
	if chart == nil {
		return "", err
	}
	return releaseProblem(chart, config)
}

// findSameName returns the object of another kind that has this one's namespace and name, or nil.
func (c Checker) findSameName(ctx context.Context, object *live.Object, kind string) (*live.Object, error) {
	_, found, err := c.Cluster.Find(ctx, k3sv1.ObjectReference{
		APIVersion: object.GetAPIVersion(), Kind: kind, Namespace: object.GetNamespace(), Name: object.GetName(),
	})
	return found, err
}

// selectedWorkloads describes the first workload under waitForAnnotation that is not ready, or returns "".
func (c Checker) selectedWorkloads(ctx context.Context, chart *live.Object) (string, error) {
	selector := chart.GetAnnotations()[waitForAnnotation]
	if selector == "" {
		return "", nil
	}
	target, _, _ := unstructured.NestedString(chart.Object, "spec", "targetNamespace")
	namespace := cmp.Or(target, chart.GetNamespace())
	for _, kind := range []string{"Deployment", "DaemonSet", "StatefulSet"} {
		workloads, err := c.Cluster.List(ctx, appsv1.SchemeGroupVersion.WithKind(kind), namespace, selector)
		if err != nil {
			return "", fmt.Errorf("%s: %w", waitForAnnotation, err)
		}
		for _, workload := range workloads {
			if problem, err := c.workload(ctx, &workload); problem != "" {
				return kind + " " + workload.GetName() + ": " + problem, err
			}
		}
	}
	return "", nil
}
