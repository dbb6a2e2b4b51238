package health

import (
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kstatus "sigs.k8s.io/cli-utils/pkg/kstatus/status"

	"knarr/internal/addon/live"
)

// Workloads are not left to kstatus.Compute. It calls a running Job current, and an OnDelete
// StatefulSet with no pods, but never a paused Deployment or an edited OnDelete DaemonSet.

// workload adds to a workload's own status what is wrong with its pods.
func (c Checker) workload(ctx context.Context, workload *live.Object) (string, error) {
	var problem string
	switch {
	case workload.GetKind() == "Job":
		problem = jobProblem(workload)
	case int64(number(workload, "status.observedGeneration")) < workload.GetGeneration():
		return "its controller has not seen the change yet", nil
	case workload.GetKind() == "Deployment":
		problem = deploymentProblem(workload)
	default:
		problem = rolloutProblem(workload)
	}
	if problem == "" {
		return "", nil
	}
	cause, err := c.podCause(ctx, workload)
	if cause != "" {
		problem += ": " + cause
	}
	return problem, err
}

func number(workload *live.Object, path string) int {
	return kstatus.GetIntField(workload.Object, path, 0)
}

// rolloutProblem compares the pod counts of a Deployment, DaemonSet or StatefulSet.
func rolloutProblem(workload *live.Object) string {
	wanted := number(workload, "spec.replicas")
	available := number(workload, "status.availableReplicas")
	updated := number(workload, "status.updatedReplicas")
	if workload.GetKind() == "DaemonSet" {
		wanted = number(workload, "status.desiredNumberScheduled")
		available = number(workload, "status.numberAvailable")
		updated = number(workload, "status.updatedNumberScheduled")
	}
	// The pods below a partition, and all pods under OnDelete, are meant to stay as they are.
	updated += number(workload, "spec.updateStrategy.rollingUpdate.partition")
	onDelete := kstatus.GetStringField(workload.Object, "spec.updateStrategy.type", "") == "OnDelete"
	switch {
	case available < wanted:
		return fmt.Sprintf("%d of %d pods are available", available, wanted)
	case updated < wanted && !onDelete:
		return fmt.Sprintf("%d of %d pods are up to date", updated, wanted)
	}
	return ""
}

func deploymentProblem(deployment *live.Object) string {
	problem := rolloutProblem(deployment)
	if problem == "" && number(deployment, "status.replicas") > number(deployment, "status.updatedReplicas") {
		problem = "old pods are still running"
	}
	for _, condition := range live.Conditions(deployment) {
		switch {
		case problem == "":
		case condition.Reason == "ProgressDeadlineExceeded":
			problem = "its progress deadline has passed; " + problem
		case condition.Type == string(appsv1.DeploymentReplicaFailure) && condition.Status == corev1.ConditionTrue:
			problem += ": " + condition.Message
		}
	}
	return problem
}

func jobProblem(job *live.Object) string {
	for _, condition := range live.Conditions(job) {
		if condition.Status != corev1.ConditionTrue {
			continue
		}
		switch batchv1.JobConditionType(condition.Type) {
		case batchv1.JobComplete, batchv1.JobSuspended:
			return ""
		case batchv1.JobFailed:
			return fmt.Sprintf("it failed (%s: %s)", condition.Reason, condition.Message)
		}
	}
	return "it has not completed"
}

// awaitFirstNode keeps a DaemonSet from counting as rolled out only because the
// cluster has just started and wants none of its pods yet.
func (c Checker) awaitFirstNode(ctx context.Context, daemonSet *live.Object) (string, error) {
	if number(daemonSet, "status.desiredNumberScheduled") > 0 {
		return "", nil
	}
	nodes, err := c.Client.CoreV1().Nodes().List(ctx, metav1.ListOptions{ResourceVersion: "0"})
	if err != nil {
		return "", err
	}
	isNotReady := func(taint corev1.Taint) bool { return taint.Key == corev1.TaintNodeNotReady }
	for _, node := range nodes.Items {
		if !slices.ContainsFunc(node.Spec.Taints, isNotReady) {
			return "", nil
		}
	}
	return "no node is ready for its pods yet", nil
}
