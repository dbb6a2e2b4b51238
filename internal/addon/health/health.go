// Package health says whether an object has finished rolling out, and if not, why.
package health

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"knarr/internal/addon/live"
	k3sv1 "knarr/pkg/apis/k3s/v1"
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
	switch object.GroupVersionKind().GroupKind().String() {
	case "Deployment.apps":
		return checkWorkload(ctx, c, object, deployment)
	case "DaemonSet.apps":
		if problem, err := c.awaitFirstNode(ctx, object); problem != "" || err != nil {
			return problem, err
		}
		return checkWorkload(ctx, c, object, daemonSet)
	case "StatefulSet.apps":
		return checkWorkload(ctx, c, object, statefulSet)
	case "Job.batch":
		return checkWorkload(ctx, c, object, job)
	case "PersistentVolumeClaim":
		return c.claim(ctx, object)
	case "CustomResourceDefinition.apiextensions.k8s.io":
		return definition(object), nil
	case HelmChart:
		config, err := c.partner(ctx, object, "HelmChartConfig")
		if err != nil {
			return "", err
		}
		if problem, err := releaseProblem(object, config); problem != "" || err != nil {
			return problem, err
		}
		return c.chartWorkloads(ctx, object)
	case HelmChartConfig:
		chart, err := c.partner(ctx, object, "HelmChart")
		if chart == nil {
			return "", err
		}
		return releaseProblem(chart, object)
	}
	return "", nil
}

func (c Checker) partner(ctx context.Context, object *live.Object, kind string) (*live.Object, error) {
	_, partner, err := c.Cluster.Find(ctx, k3sv1.ObjectReference{
		APIVersion: object.GetAPIVersion(), Kind: kind, Namespace: object.GetNamespace(), Name: object.GetName(),
	})
	return partner, err
}

func definition(object *live.Object) string {
	problem := "it is not established yet"
	for _, condition := range live.Conditions(object) {
		switch {
		case condition.Type == "NamesAccepted" && condition.Status == metav1.ConditionFalse:
			return fmt.Sprintf("its names were refused: %s", condition.Message)
		case condition.Type == "Established" && condition.Status == metav1.ConditionTrue:
			problem = ""
		}
	}
	return problem
}
