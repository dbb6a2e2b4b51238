package health

import (
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"knarr/internal/addon/live"
)

const notSeen = "its controller has not seen the change yet"

// checkWorkload adds to a workload's own account what is wrong with its pods.
func checkWorkload[T any](ctx context.Context, c Checker, object *live.Object, check func(*T) (string, *metav1.LabelSelector)) (string, error) {
	var typed T
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &typed); err != nil {
		return "", err
	}
	problem, selector := check(&typed)
	return c.withCause(ctx, object, problem, selector)
}

func (c Checker) withCause(ctx context.Context, object metav1.Object, problem string, selector *metav1.LabelSelector) (string, error) {
	if problem == "" || problem == notSeen {
		return problem, nil
	}
	cause, err := c.podCause(ctx, object, selector)
	if cause != "" {
		problem += ": " + cause
	}
	return problem, err
}

func deployment(d *appsv1.Deployment) (string, *metav1.LabelSelector) {
	status, wanted := d.Status, *d.Spec.Replicas
	if status.ObservedGeneration < d.Generation {
		return notSeen, nil
	}
	problem := progress(wanted, status.UpdatedReplicas, status.AvailableReplicas)
	if problem == "" && status.Replicas > status.UpdatedReplicas {
		problem = "old pods are still running"
	}
	for _, condition := range status.Conditions {
		switch {
		case problem == "":
		case condition.Reason == "ProgressDeadlineExceeded":
			problem = "its progress deadline has passed; " + problem
		case condition.Type == appsv1.DeploymentReplicaFailure && condition.Status == corev1.ConditionTrue:
			problem += ": " + condition.Message
		}
	}
	return problem, d.Spec.Selector
}

func daemonSet(d *appsv1.DaemonSet) (string, *metav1.LabelSelector) {
	status := d.Status
	if status.ObservedGeneration < d.Generation {
		return notSeen, nil
	}
	updated := status.UpdatedNumberScheduled
	if d.Spec.UpdateStrategy.Type == appsv1.OnDeleteDaemonSetStrategyType {
		updated = status.DesiredNumberScheduled
	}
	return progress(status.DesiredNumberScheduled, updated, status.NumberAvailable), d.Spec.Selector
}

// awaitFirstNode keeps a DaemonSet from counting as rolled out only because the
// cluster has just started and wants none of its pods yet.
func (c Checker) awaitFirstNode(ctx context.Context, daemonSet *live.Object) (string, error) {
	if wanted, _, _ := unstructured.NestedInt64(daemonSet.Object, "status", "desiredNumberScheduled"); wanted > 0 {
		return "", nil
	}
	nodes, err := c.Client.CoreV1().Nodes().List(ctx, metav1.ListOptions{ResourceVersion: "0"})
	if err != nil {
		return "", err
	}
	for _, node := range nodes.Items {
		if !slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == corev1.TaintNodeNotReady }) {
			return "", nil
		}
	}
	return "no node is ready for its pods yet", nil
}

func statefulSet(s *appsv1.StatefulSet) (string, *metav1.LabelSelector) {
	status, wanted := s.Status, *s.Spec.Replicas
	if status.ObservedGeneration < s.Generation {
		return notSeen, nil
	}
	updated := status.UpdatedReplicas
	if strategy := s.Spec.UpdateStrategy; strategy.Type == appsv1.OnDeleteStatefulSetStrategyType {
		updated = wanted
	} else if strategy.RollingUpdate != nil && strategy.RollingUpdate.Partition != nil {
		updated += *strategy.RollingUpdate.Partition
	}
	return progress(wanted, updated, status.AvailableReplicas), s.Spec.Selector
}

func progress(wanted, updated, available int32) string {
	switch {
	case available < wanted:
		return fmt.Sprintf("%d of %d pods are available", available, wanted)
	case updated < wanted:
		return fmt.Sprintf("%d of %d pods are up to date", updated, wanted)
	}
	return ""
}

func job(j *batchv1.Job) (string, *metav1.LabelSelector) {
	for _, condition := range j.Status.Conditions {
		switch {
		case condition.Status != corev1.ConditionTrue:
		case condition.Type == batchv1.JobComplete, condition.Type == batchv1.JobSuspended:
			return "", nil
		case condition.Type == batchv1.JobFailed:
			return fmt.Sprintf("it failed (%s: %s)", condition.Reason, condition.Message), j.Spec.Selector
		}
	}
	return "it has not completed", j.Spec.Selector
}
