package helm

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"

	"knarr/internal/protocol/chartjob"
)

// lastFailure returns Helm's error from the pod's latest failed run, also while
// the next one is under way.
func lastFailure(pod *corev1.Pod) state {
	for _, container := range pod.Status.ContainerStatuses {
		ended := cmp.Or(container.State.Terminated, container.LastTerminationState.Terminated)
		if pod.DeletionTimestamp != nil {
			// The deletion may have cut the latest run short, before Helm said anything.
			ended = cmp.Or(container.LastTerminationState.Terminated, ended)
		}
		if ended != nil && ended.ExitCode != 0 {
			failure := state{reason: reasonHelmError, message: cmp.Or(strings.Join(strings.Fields(ended.Message), " "),
				fmt.Sprintf("pod %s ended with code %d (%s)", pod.Name, ended.ExitCode, ended.Reason))}
			if ended.ExitCode == chartjob.ExitRefused {
				failure.reason = reasonRefused
			}
			return failure
		}
	}
	return state{}
}

// obstacle says why a Job has no running pod, if it knows. The pod may be nil.
func (w *watcher) obstacle(job *batchv1.Job, pod *corev1.Pod) string {
	if pod == nil {
		return w.lastWarning(job)
	}
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodScheduled && condition.Status == corev1.ConditionFalse {
			return "unschedulable: " + condition.Message
		}
	}
	for _, container := range pod.Status.ContainerStatuses {
		if waiting := container.State.Waiting; waiting != nil && waiting.Message != "" {
			return waiting.Reason + ": " + waiting.Message
		}
	}
	return w.lastWarning(pod)
}

// lastWarning finds what shows only in events: a pod that was not admitted, a
// Secret that cannot be mounted, a missing pod network.
func (w *watcher) lastWarning(object metav1.Object) string {
	// Passing warnings are usual in the first moments.
	if time.Since(object.GetCreationTimestamp().Time) < recheckDelay {
		return ""
	}
	warnings := fields.Set{"involvedObject.uid": string(object.GetUID()), "type": corev1.EventTypeWarning}
	events, err := w.core.Event().List(object.GetNamespace(), metav1.ListOptions{FieldSelector: warnings.String()})
	if err != nil {
		return "its events are unreadable: " + err.Error()
	}
	var last corev1.Event
	for _, event := range events.Items {
		if !event.LastTimestamp.Before(&last.LastTimestamp) {
			last = event
		}
	}
	return last.Message
}
