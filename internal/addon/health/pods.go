package health

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/kubectl/pkg/util/podutils"

	"knarr/internal/addon/live"
)

// steadyRun is how long a container must run before its earlier end no longer explains why it is not ready.
const steadyRun = time.Minute

// podCause explains the newest of a workload's pods that is in trouble.
func (c Checker) podCause(ctx context.Context, workload *live.Object) (string, error) {
	var selector metav1.LabelSelector
	declared, _, _ := unstructured.NestedMap(workload.Object, "spec", "selector")
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(declared, &selector); err != nil {
		return "", err
	}
	namespace := workload.GetNamespace()
	selected := metav1.ListOptions{LabelSelector: metav1.FormatLabelSelector(&selector)}
	pods, err := c.Client.CoreV1().Pods(namespace).List(ctx, selected)
	if err != nil {
		return "", err
	}
	if len(pods.Items) == 0 {
		return c.lastWarning(ctx, namespace, workload.GetUID())
	}
	slices.SortStableFunc(pods.Items, func(a, b corev1.Pod) int {
		return b.CreationTimestamp.Compare(a.CreationTimestamp.Time)
	})
	for _, pod := range pods.Items {
		if pod.DeletionTimestamp != nil || pod.Status.Phase == corev1.PodSucceeded || podutils.IsPodReady(&pod) {
			continue
		}
		trouble := podTrouble(&pod)
		if trouble == "" {
			// Missing volumes, network errors and failed probes show only as events.
			trouble, err = c.lastWarning(ctx, namespace, pod.UID)
		}
		if trouble == "" {
			return "", err
		}
		return "pod " + pod.Name + ": " + trouble, nil
	}
	return "", nil
}

// podTrouble words each cause the same way through its cycle of attempts, so
// that the status does not change with every one. It returns "" if only events can tell.
func podTrouble(pod *corev1.Pod) string {
	for _, condition := range pod.Status.Conditions {
		switch {
		case condition.Status != corev1.ConditionFalse:
		case condition.Type == corev1.PodScheduled:
			return "cannot be scheduled: " + condition.Message
		case condition.Type == corev1.PodReadyToStartContainers && pod.Status.Phase != corev1.PodFailed:
			// A volume or the network is missing. The containers' states are from before that.
			return ""
		}
	}
	for _, container := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if trouble := containerTrouble(container, pod.Spec.NodeName); trouble != "" {
			return trouble
		}
	}
	return ""
}

func containerTrouble(container corev1.ContainerStatus, node string) string {
	waiting, ended, last := container.State.Waiting, container.State.Terminated, container.LastTerminationState.Terminated
	// A container that ended with its host or its sandbox has not crashed.
	crashed := func(run *corev1.ContainerStateTerminated) bool {
		return run != nil && !strings.HasSuffix(run.Reason, "Unknown")
	}
	switch newest := cmp.Or(ended, last); {
	case container.Ready:
	case waiting != nil && strings.Contains(waiting.Reason, "Image"):
		return fmt.Sprintf("image pull failed for %s (%s); with no registry, put it in agent/images/ on %s: %s",
			container.Image, waiting.Reason, node, waiting.Message)
	case container.State.Running == nil && newest != nil && newest.Reason == "StartError":
		return fmt.Sprintf("container %s cannot start: %s", container.Name, newest.Message)
	case waiting != nil && waiting.Reason != "CrashLoopBackOff" && waiting.Message != "":
		return fmt.Sprintf("container %s: %s: %s", container.Name, waiting.Reason, waiting.Message)
	case container.State.Running != nil && time.Since(container.State.Running.StartedAt.Time) > steadyRun:
	case crashed(last) && crashed(newest):
		return fmt.Sprintf("container %s is in a crash loop (CrashLoopBackOff; last exit code %d, %s)",
			container.Name, last.ExitCode, last.Reason)
	case crashed(ended) && ended.ExitCode != 0:
		return fmt.Sprintf("container %s exited with code %d (%s)", container.Name, ended.ExitCode, ended.Reason)
	}
	return ""
}

func (c Checker) lastWarning(ctx context.Context, namespace string, about types.UID) (string, error) {
	selector := fields.Set{"involvedObject.uid": string(about), "type": corev1.EventTypeWarning}
	events, err := c.Client.CoreV1().Events(namespace).List(ctx, metav1.ListOptions{FieldSelector: selector.String()})
	if err != nil || len(events.Items) == 0 {
		return "", err
	}
	byTime := func(a, b corev1.Event) int { return a.LastTimestamp.Compare(b.LastTimestamp.Time) }
	return slices.MaxFunc(events.Items, byTime).Message, nil
}
