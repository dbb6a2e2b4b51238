package health

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"knarr/internal/addon/live"
)

// waitForAnnotation on a HelmChart selects, by label, workloads of its release.
const waitForAnnotation = "knarr.io/wait-for"

// chartWorkloads returns what keeps the selected workloads from being ready, or "".
func (c Checker) chartWorkloads(ctx context.Context, chart *live.Object) (string, error) {
	selected := metav1.ListOptions{LabelSelector: chart.GetAnnotations()[waitForAnnotation]}
	if selected.LabelSelector == "" {
		return "", nil
	}
	target, _, _ := unstructured.NestedString(chart.Object, "spec", "targetNamespace")
	namespace, apps := cmp.Or(target, chart.GetNamespace()), c.Client.AppsV1()
	deployments, deploymentsErr := apps.Deployments(namespace).List(ctx, selected)
	daemonSets, daemonSetsErr := apps.DaemonSets(namespace).List(ctx, selected)
	statefulSets, statefulSetsErr := apps.StatefulSets(namespace).List(ctx, selected)
	if err := errors.Join(deploymentsErr, daemonSetsErr, statefulSetsErr); err != nil {
		return "", fmt.Errorf("%s: %w", waitForAnnotation, err)
	}
	deploymentProblem, deploymentsErr := firstProblem(ctx, c, "Deployment", deployments.Items, deployment)
	daemonSetProblem, daemonSetsErr := firstProblem(ctx, c, "DaemonSet", daemonSets.Items, daemonSet)
	statefulSetProblem, statefulSetsErr := firstProblem(ctx, c, "StatefulSet", statefulSets.Items, statefulSet)
	return cmp.Or(deploymentProblem, daemonSetProblem, statefulSetProblem), errors.Join(deploymentsErr, daemonSetsErr, statefulSetsErr)
}

func firstProblem[T any, P interface {
	*T
	metav1.Object
}](ctx context.Context, c Checker, kind string, workloads []T, check func(*T) (string, *metav1.LabelSelector)) (string, error) {
	for i := range workloads {
		problem, selector := check(&workloads[i])
		if workload := P(&workloads[i]); problem != "" {
			problem, err := c.withCause(ctx, workload, problem, selector)
			return kind + " " + workload.GetName() + ": " + problem, err
		}
	}
	return "", nil
}
