package health

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestOnlyACrashLoopIsCalledOne(t *testing.T) {
	ended := func(reason string, code int32, message string) corev1.ContainerState {
		return corev1.ContainerState{
			Terminated: &corev1.ContainerStateTerminated{Reason: reason, ExitCode: code, Message: message},
		}
	}
	waiting := func(reason, message string) corev1.ContainerState {
		return corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason, Message: message}}
	}
	runningFor := func(age time.Duration) corev1.ContainerState {
		return corev1.ContainerState{
			Running: &corev1.ContainerStateRunning{StartedAt: metav1.NewTime(time.Now().Add(-age))},
		}
	}
	const loop = "container app is in a crash loop (CrashLoopBackOff; last exit code 3, Error)"
	crash, reboot := ended("Error", 3, ""), ended("Unknown", 255, "")
	backOff := waiting("CrashLoopBackOff", "back-off 10s")
	for name, c := range map[string]struct {
		phase       corev1.PodPhase
		noSandbox   bool
		state, last corev1.ContainerState
		want        string
	}{
		"backing off":                     {state: backOff, last: crash, want: loop},
		"ended again":                     {state: crash, last: crash, want: loop},
		"on its next try":                 {state: runningFor(time.Second), last: crash, want: loop},
		"running steadily, but not ready": {state: runningFor(time.Hour), last: crash},
		"started after a reboot":          {state: runningFor(time.Second), last: reboot},
		"no volume after a reboot":        {noSandbox: true, state: reboot, last: crash},
		"no volume, and no container":     {noSandbox: true, state: waiting("ContainerCreating", ""), last: crash},
		"a failed pod": {
			phase: corev1.PodFailed, noSandbox: true, state: crash, want: "container app exited with code 3 (Error)",
		},
		"a mount that the runtime refuses": {
			state: backOff, last: ended("StartError", 128, "no /data"), want: "container app cannot start: no /data",
		},
		"a Secret that has gone": {
			state: waiting("CreateContainerConfigError", "no secret"), last: crash,
			want: "container app: CreateContainerConfigError: no secret",
		},
	} {
		status := corev1.PodStatus{
			Phase: c.phase, ContainerStatuses: []corev1.ContainerStatus{
				{Name: "app", State: c.state, LastTerminationState: c.last},
			},
		}
		if c.noSandbox {
			status.Conditions = []corev1.PodCondition{
				{Type: corev1.PodReadyToStartContainers, Status: corev1.ConditionFalse},
			}
		}
		if got := podTrouble(&corev1.Pod{Status: status}); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
